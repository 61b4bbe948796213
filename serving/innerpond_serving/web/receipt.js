// Where a debate's time and money went.

import { h, usd } from "./dom.js";

const percent = (share) => `${Math.max(0, Math.min(100, share * 100))}%`;

function byEndpoint(debate) {
  const groups = new Map();
  for (const call of debate.calls.values()) groups.set(call.endpoint, [...(groups.get(call.endpoint) ?? []), call]);
  return [...groups];
}

export function timeline(debate) {
  const whole = Math.max(debate.seconds, 0.001);
  const length = (call) => (call.status === "running" ? whole - call.start_s : call.duration_s);

  function bar(call) {
    const hasFailed = !["ok", "running"].includes(call.status);
    const words = `${call.turn} ${call.role}, ${call.model}: ${call.status}, ${length(call).toFixed(1)} s, ${usd(call.cost_usd)}. ${call.reason}`;
    const style = { left: percent(call.start_s / whole), width: percent(length(call) / whole) };
    const wait = call.status === "running" ? 0 : (call.ttft_s ?? length(call)) / (length(call) || 1);
    return h(`div.bar.${hasFailed ? "failed" : call.tier}`, { style, title: words, role: "img", "aria-label": words },
      !hasFailed && h("i", { style: { width: percent(wait) } }), h("span", {}, call.turn));
  }

  function tracks(calls) {
    const found = [];
    for (const call of calls) {
      const free = found.find((track) => track.at(-1).start_s + length(track.at(-1)) <= call.start_s + whole / 1000);
      if (free) free.push(call);
      else found.push([call]);
    }
    return found.map((track) => h("div.track", {}, track.map(bar)));
  }

  const moved = [...debate.calls.values()].filter(({ choice }) => ["failover", "hedge"].includes(choice));
  return h("section.card.stack", {}, h("h2", {}, "Timeline"),
    h("div.lanes", {},
      byEndpoint(debate).map(([name, calls]) => [h("span", {}, name), h("div", {}, tracks(calls))]),
      h("span"), h("div.row.apart.soft", {}, h("span", {}, "0 s"), h("span", {}, `${whole.toFixed(1)} s`))),
    h("p.soft.small-print", {}, "The faded start of a bar is the wait for its first token. A red bar failed or was dropped. M is the moderator."),
    moved.map((call) => h("p.small-print", {}, h("b", {}, `${call.turn}: ${call.choice} to ${call.endpoint}. `), call.reason)));
}

export function costs(debate) {
  const [spent, large] = [debate.total("cost_usd"), debate.total("large_usd")];
  const sum = (calls, value) => calls.reduce((total, call) => total + value(call), 0);
  const tokens = ({ status, usage }) => (status === "running" ? 0 : usage.prompt_tokens + usage.completion_tokens);
  const row = (tag, ...cells) => h("tr", {}, cells.map((cell) => h(tag, {}, String(cell))));
  const compared = (name, amount, kind) => [
    h("span", {}, `${name} ${usd(amount)}`),
    h("div.track", {}, h(`div.bar.${kind}`, { style: { width: percent(amount / Math.max(spent, large)) } })),
  ];
  return h("section.card.stack", {}, h("h2", {}, "Cost"),
    h("table.figures", {}, row("th", "Endpoint", "Calls", "Tokens", "Cost"),
      byEndpoint(debate).map(([name, calls]) =>
        row("td", name, calls.length, sum(calls, tokens).toLocaleString(), usd(sum(calls, (call) => call.cost_usd))))),
    large > 0
      ? h("div.lanes", {}, compared("This debate", spent, "small"), compared("All large", large, "large"))
      : h("p.soft", {}, "Nothing has been charged."),
    large > spent && h("p", {}, h("b", {}, `${Math.round(100 * (1 - spent / large))}% less`), " than the same tokens on the large tier."));
}
