// The limits that both keys and tenants have: as words, and as fields of a form.

import { h, smallPrint } from "../lib/dom.js";
import { counted, dotted } from "../lib/format.js";
import { checkbox, field, FieldError, numberIn } from "../lib/forms.js";
import { usd } from "../lib/money.js";

export function spentOf(spent, limit) {
  return [usd(spent), limit !== null && smallPrint(`of ${usd(limit)}`)];
}

export function otherLimits({ rpm, concurrent, local }) {
  return dotted(
    rpm && `${counted(rpm, "debate")} a minute`,
    concurrent && `${counted(concurrent, "debate")} at once`,
    local && "local models only",
  );
}

export function limitFields(limits = {}) {
  const input = (name) =>
    h("input", { name, inputmode: "decimal", placeholder: "No limit", value: limits[name] });
  return [
    h(
      "div.fields",
      {},
      field("Dollars a day", input("daily_usd")),
      field("Dollars a month", input("monthly_usd")),
      field("Debates a minute", input("rpm")),
      field("Debates at once", input("concurrent")),
    ),
    checkbox("Local models only", { name: "local", checked: limits.local }),
  ];
}

export function limitsIn(values) {
  const dollars = (name) =>
    numberIn(values, name, "Give an amount in dollars, such as 20, or leave it empty.");
  const count = (name) => {
    const complaint = "Give a whole number above 0, or leave it empty.";
    const number = numberIn(values, name, complaint);
    if (number === 0 || number % 1) throw new FieldError(name, complaint);
    return number;
  };
  return {
    daily_usd: dollars("daily_usd"),
    monthly_usd: dollars("monthly_usd"),
    rpm: count("rpm"),
    concurrent: count("concurrent"),
    local: Boolean(values.local),
  };
}
