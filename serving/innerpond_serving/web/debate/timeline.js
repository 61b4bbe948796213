// When each call ran, in a lane for each endpoint. The receipt has the same facts in words.

import { card, h, smallPrint } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";
import { hasFailed } from "./causes.js";

export function timeline(calls, seconds) {
  const whole = Math.max(seconds, ...calls.map((call) => call.start_s + call.duration_s), 0.001);
  const lane = ([endpoint, itsCalls]) => [
    h("span", {}, endpoint),
    h(
      "div",
      {},
      tracks(itsCalls, whole).map((track) =>
        h(
          "div.track",
          {},
          track.map((call) => bar(call, whole)),
        ),
      ),
    ),
  ];
  return card(
    "Timeline",
    h(
      "div.lanes",
      { role: "img", "aria-label": "The calls of the receipt, drawn against time" },
      [...Map.groupBy(calls, (call) => call.endpoint)].map(lane),
      h("span"),
      h("div.row.apart.soft", {}, h("span", {}, "0 s"), h("span", {}, duration(whole))),
    ),
    smallPrint("The faded start of a bar is the wait for its first word. A red bar failed or was dropped."),
  );
}

function lengthOf(call, whole) {
  return call.status === "running" ? whole - call.start_s : call.duration_s;
}

/** Calls that overlap go on different tracks. */
function tracks(calls, whole) {
  const found = [];
  for (const call of calls) {
    const isFree = (track) =>
      track.at(-1).start_s + lengthOf(track.at(-1), whole) <= call.start_s + whole / 1000;
    const free = found.find(isFree);
    if (free) free.push(call);
    else found.push([call]);
  }
  return found;
}

function bar(call, whole) {
  const length = lengthOf(call, whole);
  const style = { left: percent(call.start_s / whole), width: percent(length / whole) };
  const wait =
    call.status === "ok" && call.ttft_s && h("i", { style: { width: percent(call.ttft_s / length) } });
  return h(`div.bar.${hasFailed(call) ? "bad" : call.tier}`, { style }, wait, h("span", {}, call.turn));
}
