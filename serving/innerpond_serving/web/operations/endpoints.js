// How each endpoint is doing, with a way to drain and restore it.

import { call } from "../lib/api.js";
import { formDialog } from "../lib/dialogs.js";
import { badge, card, h, notice, smallPrint, table } from "../lib/dom.js";
import { counted, dotted, duration, when } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { polled } from "./polling.js";

const COLUMNS = ["Endpoint", "State", "#In flight", "#Waiting", "#First word", "#Tokens a second", "Action"];
const STATES = {
  ok: { tone: "good" },
  partial: { tone: "warn", meaning: "Only some of its copies are serving." },
  rate_limited: { tone: "warn", meaning: "The provider has asked for a pause." },
  failing: { tone: "bad", meaning: "Calls go elsewhere until it recovers." },
  locked_out: { tone: "bad", meaning: "The provider refuses its key, or it has no credit." },
  draining: { tone: "warn", meaning: "It is finishing its calls, and gets no new ones." },
  drained: { tone: "plain", meaning: "It gets no calls until it is restored." },
  disabled: { tone: "plain", meaning: "The configuration file turns it off." },
  unknown: { tone: "plain", meaning: "No replica has reported on it yet." },
};

export function endpointsScreen(signal) {
  return polled("admin/endpoints", signal, ({ data, replicas }, refresh) => {
    const serving = data.flatMap(copiesOf).filter(({ enabled }) => enabled);
    const rows = data
      .flatMap((endpoint) => [endpoint, ...endpoint.copies])
      .map((endpoint) => {
        const isLast = serving.every((copy) => copiesOf(endpoint).includes(copy));
        return [name(endpoint), state(endpoint), ...figures(endpoint), action(endpoint, isLast, refresh)];
      });
    return card(
      "Endpoints",
      table(COLUMNS, rows),
      smallPrint(`As reported by ${counted(replicas, "replica")}.`),
    );
  });
}

function copiesOf(endpoint) {
  return endpoint.copies?.length > 0 ? endpoint.copies : [endpoint];
}

function name({ name, tier, model, base_url }) {
  return [h("b", {}, name), " ", tier && badge(tier), smallPrint(dotted(model, base_url))];
}

function state({ state, last_error }) {
  const { tone, meaning } = STATES[state] ?? { tone: "plain" };
  return [
    badge(state.replace("_", " "), tone),
    meaning && smallPrint(meaning),
    last_error && smallPrint(`Last error, ${when(last_error.at)}: ${last_error.message}`),
  ];
}

function figures({ in_flight, queued, latency }) {
  const firstWord = latency.first_token_s === null ? "—" : duration(latency.first_token_s);
  const speed = latency.tokens_per_s === null ? "—" : Math.round(latency.tokens_per_s).toLocaleString();
  return [String(in_flight), String(queued), firstWord, speed];
}

function action({ name, enabled, state }, isLast, refresh) {
  if (state === "disabled") return "";
  const change = async () => {
    await call(`admin/endpoints/${encodeURIComponent(name)}`, {
      method: "PATCH",
      body: { enabled: !enabled },
    });
    await refresh();
  };
  const drain = () =>
    formDialog(
      { title: `Drain ${name}?`, action: "Drain it", isDestructive: true, work: change },
      h(
        "p",
        {},
        "It finishes the calls that it has, and every replica sends new ones elsewhere until you restore it.",
      ),
      isLast && notice("It is the last endpoint in use, so every new debate will be refused."),
    );
  const label = enabled ? "Drain" : "Restore";
  return button(label, enabled ? drain : change, { id: `drain-${name}`, "aria-label": `${label} ${name}` });
}
