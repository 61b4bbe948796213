// The API names its own fields when it refuses a question. This says the same in the form's words.

import { FieldError } from "../lib/forms.js";

const TOO_LONG =
  "This is more than the server’s models can read at once. Shorten it, or attach the long part as a file.";

export function inUsersWords(error) {
  switch (error.code) {
    case "cost_cap_too_low": {
      const [least] = error.message.match(/\d+\.\d+/);
      return new FieldError("price", `No answer fits this price. The least that would do is $${least}.`);
    }
    case "no_local_endpoint":
      return new FieldError(
        "local",
        "This server has no local model, so it can answer only with hosted ones.",
      );
    case "context_length_exceeded":
      return new FieldError("question", error.param ? TOO_LONG : error.message);
    case "request_too_large":
      if (error.message.startsWith("The files"))
        return new FieldError("files", "These files are too large together.");
      return new FieldError("question", "This is too much text to send. Attach the long part as a file.");
    case "unreadable_file":
      return new FieldError("files", error.message);
    case "debate_not_found":
      return new Error("The debate that this follows has been deleted.");
    case "insufficient_quota":
      return new Error(`${error.message} Spend, in the menu, shows when it resets.`);
  }
  if (error.param === "innerpond.tools") {
    return new FieldError(
      "tools",
      "A tool that you chose is not local. Take it off, or allow hosted models.",
    );
  }
  if (error.param === "model") return new Error("The server no longer has this panel. Reload the page.");
  return error;
}
