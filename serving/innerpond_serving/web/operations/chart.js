// Cost by day, as stacked columns. The tables beside it have the same figures.

import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { sum, usd } from "../lib/money.js";

const COLOURS = 5;

/** 1, 2 or 5 times a power of ten. */
function roundedUp(amount) {
  const exponent = Math.floor(Math.log10(amount));
  return [1, 2, 5, 10].map((step) => Number(`${step}e${exponent}`)).find((round) => round >= amount);
}

/** Each of the `series` has a `name` and its `lines` of usage. The dearest come first. */
export function chart(days, series) {
  const charged = series.filter(({ cost }) => cost > 0);
  const shown = charged.slice(0, COLOURS);
  if (charged.length > COLOURS)
    shown.push({ name: "All others", lines: charged.slice(COLOURS).flatMap(({ lines }) => lines) });
  const costsOn = (day) =>
    shown.map(({ lines }) => sum(lines.filter((line) => line.day === day).map(({ cost_usd }) => cost_usd)));
  const costs = days.map(costsOn);
  const top = roundedUp(Math.max(...costs.map((ofDay) => Number(sum(ofDay)))));

  const segment = (cost, index) =>
    Number(cost) > 0 && h(`div.series${index}`, { style: { height: percent(cost / top) } });
  const column = (day, index) =>
    h("div.column", { title: `${day}: ${usd(sum(costs[index]))}` }, costs[index].map(segment));
  const label = (day) =>
    h("span", {}, new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" }));
  return h(
    "div.stack",
    {},
    h(
      "div.chart",
      { role: "img", "aria-label": "Cost on each day. The tables below give the figures." },
      h(
        "div.scale",
        {},
        [top, top / 2, 0].map((amount) => h("span", {}, usd(amount.toPrecision(2)))),
      ),
      h("div.plot", {}, days.map(column)),
      h("span"),
      h("div.row.apart", {}, label(days[0]), days.length > 1 && label(days.at(-1))),
    ),
    h(
      "ul.legend",
      {},
      shown.map(({ name }, index) => h("li", {}, h(`i.series${index}`), name)),
    ),
  );
}
