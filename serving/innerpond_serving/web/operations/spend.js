// What was spent on each day, by tenant or by model.

import { call, download, withQuery } from "../lib/api.js";
import { card, empty, fill, h, problem, smallPrint, table } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { button, field, select } from "../lib/forms.js";
import { sum, usd } from "../lib/money.js";
import { chart } from "./chart.js";

const DAY_MS = 86_400_000;
const PERIODS = {
  7: "The last 7 days",
  30: "The last 30 days",
  90: "The last 90 days",
  month: "This month",
  before: "Last month",
};
const GROUPS = { tenant: "Tenant", model: "Model", panel: "Panel", key: "Key" };
const FIGURES = ["#Calls", "#Tokens in", "#Tokens out", "#Cost"];

const dayOf = (time) => new Date(time).toISOString().slice(0, 10);

/** In UTC, as the server counts them. */
function daysOf(period) {
  const now = new Date();
  const monthStart = (offset) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + offset);
  const end = period === "before" ? monthStart(0) : Date.parse(dayOf(now)) + DAY_MS;
  const start = { month: monthStart(0), before: monthStart(-1) }[period] ?? end - period * DAY_MS;
  const days = [];
  for (let time = start; time < end; time += DAY_MS) days.push(dayOf(time));
  return { days, since: dayOf(start), until: dayOf(end) };
}

export async function spendScreen(signal, setup) {
  const { tenant, ...groupsOfOneTenant } = GROUPS;
  const period = select("period", PERIODS, "30");
  const group = select("group", setup.role === "administrator" ? GROUPS : groupsOfOneTenant);
  const results = h("div.stack");
  let latest = 0;

  async function load() {
    const number = ++latest;
    const { days, since, until } = daysOf(period.value);
    const by = group.value;
    const { data } = await call(withQuery("usage", { since, until, group_by: `day,${by}` }), { signal });
    if (number === latest)
      fill(results, data.length > 0 ? report(data, days, by) : empty("No call was made in this period."));
  }

  function saveCsv() {
    const { since, until } = daysOf(period.value);
    const groups = new Set(["day", "tenant", "model", group.value]);
    return download(
      withQuery("usage", { since, until, group_by: [...groups].join(), format: "csv" }),
      `usage-${since}.csv`,
    );
  }

  await load();
  const onchange = () => load().catch((error) => fill(results, problem(error.message)));
  return card(
    "Spend",
    h(
      "div.row.filters",
      { onchange },
      field("Period", period),
      field("By", group),
      button("Download CSV", saveCsv),
    ),
    results,
  );
}

function figures(lines) {
  const total = (name) => lines.reduce((sofar, line) => sofar + line[name], 0).toLocaleString();
  return [total("calls"), total("prompt_tokens"), total("completion_tokens"), usd(costOf(lines))];
}

function costOf(lines) {
  return sum(lines.map(({ cost_usd }) => cost_usd));
}

function report(lines, days, by) {
  const series = [...Map.groupBy(lines, (line) => line[by])]
    .map(([name, itsLines]) => ({
      name: name || `No ${by}`,
      lines: itsLines,
      cost: Number(costOf(itsLines)),
    }))
    .sort((first, second) => second.cost - first.cost);
  const byDay = [...Map.groupBy(lines, ({ day }) => day)].reverse();
  return [
    Number(costOf(lines)) > 0 ? chart(days, series) : h("p", {}, "All of these calls were free."),
    table(
      [GROUPS[by], ...FIGURES],
      series.map(({ name, lines }) => [name, ...figures(lines)]),
      ["Total", ...figures(lines)],
    ),
    h(
      "details",
      {},
      h("summary", {}, `Day by day (${counted(byDay.length, "day")} with calls)`),
      table(
        ["Day", ...FIGURES],
        byDay.map(([day, itsLines]) => [day, ...figures(itsLines)]),
      ),
    ),
    smallPrint("Days are in UTC. Deleted debates still count."),
  ];
}
