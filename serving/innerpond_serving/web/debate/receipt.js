// Where a debate's money and time went, call by call.

import { badge, card, h, smallPrint, table, withCode } from "../lib/dom.js";
import { counted, dotted, duration } from "../lib/format.js";
import { checkbox } from "../lib/forms.js";
import { usd } from "../lib/money.js";
import { causes, hasFailed } from "./causes.js";
import { timeline } from "./timeline.js";

const COLUMNS = ["Turn", "Model", "What happened", "#Tokens in", "#Tokens out", "#Time", "#Cost"];
let showsReasons = false; // kept here, since a running debate's receipt is built again with each call

/** `upkeep` is the work on memory that the debate led to. */
export function receipt(debate, seconds, upkeep) {
  const calls = [...debate.calls.values()].sort((first, second) => first.id - second.id);
  const spent = debate.total("cost_usd");
  const onLargeTier = debate.total("large_usd");
  const ended = calls.filter(({ status }) => status !== "running");
  const tokens = (kind) => ended.reduce((total, { usage }) => total + usage[kind], 0).toLocaleString();
  const totals = [
    "Total",
    counted(calls.length, "call"),
    "",
    tokens("prompt_tokens"),
    tokens("completion_tokens"),
    duration(seconds),
    usd(spent),
  ];
  const onchange = (event) => (showsReasons = event.target.checked);
  const element = card(
    "Receipt",
    table(COLUMNS, calls.map(row), totals),
    checkbox("Show why each model was chosen", { id: "reasons", checked: showsReasons, onchange }),
    Number(onLargeTier) > Number(spent) &&
      smallPrint(`The same tokens would have cost ${usd(onLargeTier)} on the large tier alone.`),
    upkeep.calls > 0 &&
      smallPrint(
        `Afterwards, work on memory took ${counted(upkeep.calls, "call")} and ${usd(upkeep.cost_usd)} more.`,
      ),
  );
  element.classList.add("receipt");
  return [element, timeline(calls, seconds)];
}

function row(call) {
  const cells = [
    dotted(call.turn, call.role),
    [call.model, " ", badge(call.tier), call.endpoint !== call.model && smallPrint(call.endpoint)],
    whatHappened(call),
  ];
  if (call.status === "running") return [...cells, "", "", "", ""];
  const tokens = call.tier === "tool" ? ["", ""] : tokenCells(call.usage);
  return [...cells, ...tokens, duration(call.duration_s), usd(call.cost_usd)];
}

function whatHappened(call) {
  const cause = causes(call);
  return [
    cause && h(hasFailed(call) ? "p.cause.bad" : "p.cause", {}, withCode(cause)),
    call.status === "ok" && h("p.soft", {}, "Answered."),
    call.use && smallPrint(h("code", {}, call.use.arguments)),
    h("p.soft.small-print.reason", {}, withCode(call.reason)),
  ];
}

function tokenCells({ prompt_tokens, cached_tokens, completion_tokens }) {
  const cached = cached_tokens > 0 && smallPrint(`${cached_tokens.toLocaleString()} cached`);
  return [[prompt_tokens.toLocaleString(), cached], completion_tokens.toLocaleString()];
}
