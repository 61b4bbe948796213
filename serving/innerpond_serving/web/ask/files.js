// Files to go with a question. They are sent inside the request, so deleting the debate deletes them too.

import { fill, h, problem } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { button } from "../lib/forms.js";

function asDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () =>
      reject(new Error(`${file.name} cannot be read. If it is a folder, drop in the files that it holds.`));
    reader.readAsDataURL(file);
  });
}

export class FilePicker {
  #list = h("ul.files");
  #failures = h("div.stack");

  /** It keeps the files in `draft`. */
  constructor(draft, mostBytes, onChange) {
    Object.assign(this, { draft, mostBytes, onChange });
    const input = h("input.unseen", { type: "file", name: "files", multiple: true });
    input.addEventListener("change", async () => {
      await this.#add([...input.files]);
      input.value = "";
    });
    this.element = h(
      "div.field",
      {},
      h(
        "label.drop",
        {},
        input,
        h("span", {}, h("u", {}, "Choose files"), " or drop them here: PDF, Word, HTML, text or code"),
      ),
      this.#list,
      this.#failures,
    );
    this.#draw();
  }

  acceptDropsOn(area) {
    const holdsFiles = (event) => event.dataTransfer.types.includes("Files");
    area.addEventListener("dragover", (event) => {
      if (!holdsFiles(event)) return;
      event.preventDefault();
      area.classList.add("dropping");
    });
    area.addEventListener("dragleave", () => area.classList.remove("dropping"));
    area.addEventListener("drop", (event) => {
      if (!holdsFiles(event)) return;
      event.preventDefault();
      area.classList.remove("dropping");
      this.#add([...event.dataTransfer.files]);
    });
  }

  async #add(files) {
    const form = this.element.closest("form");
    form.ariaBusy = "true"; // or the question could be sent without them
    fill(this.#failures);
    for (const file of files) {
      try {
        await this.#keep(file);
      } catch (error) {
        this.#failures.append(problem(error.message));
      }
    }
    form.ariaBusy = null;
    this.#draw();
    this.onChange();
  }

  async #keep(file) {
    const kept = this.draft.files;
    if (kept.reduce((bytes, other) => bytes + other.bytes, file.size) > this.mostBytes) {
      throw new Error(
        `${file.name} was not added, since a question’s files may come to ${size(this.mostBytes)} in all.`,
      );
    }
    const data = await asDataUrl(file);
    if (file.size === 0) throw new Error(`${file.name} was not added, since it is empty.`);
    if (!kept.some((other) => other.name === file.name && other.data === data)) {
      kept.push({ name: file.name, bytes: file.size, data });
    }
  }

  #remove(file) {
    this.draft.files = this.draft.files.filter((other) => other !== file);
    this.#draw();
    this.element.querySelector("input").focus();
    this.onChange();
  }

  #draw() {
    fill(
      this.#list,
      this.draft.files.map((file) =>
        h(
          "li",
          {},
          file.name,
          " ",
          h("span.soft", {}, size(file.bytes)),
          " ",
          button("Remove", () => this.#remove(file), { class: "quiet", "aria-label": `Remove ${file.name}` }),
        ),
      ),
    );
  }
}
