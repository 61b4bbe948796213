// What a key's holder may still spend, and when that resets.

import { call } from "../lib/api.js";
import { card, h, meter, smallPrint } from "../lib/dom.js";
import { duration, when } from "../lib/format.js";
import { usd } from "../lib/money.js";
import { otherLimits } from "./limits.js";

export async function ownLimits(setup, signal) {
  const standing = await call("page/limits", { signal });
  const { expires_at } = standing.key;
  return h(
    "div.columns",
    {},
    card(
      "Your key",
      periods(standing.key, standing),
      expires_at && smallPrint(`It expires on ${when(expires_at)}.`),
    ),
    card(`All keys of ${setup.tenant}`, periods(standing.tenant, standing)),
  );
}

function periods(account, { daily_resets_at, monthly_resets_at }) {
  const others = otherLimits(account);
  return [
    period("Today", account.used_today_usd, account.daily_usd, daily_resets_at),
    period("This month", account.used_month_usd, account.monthly_usd, monthly_resets_at),
    others && smallPrint(`Other limits: ${others}.`),
  ];
}

function period(name, used, limit, resetsAt) {
  if (limit === null) return h("p.unlimited", {}, h("b", {}, name), ` ${usd(used)} used, with no limit`);
  return h(
    "div",
    {},
    meter(name, used, limit, `${usd(used)} used of ${usd(limit)}`),
    smallPrint(`It resets in ${duration(resetsAt - Date.now() / 1000)}, on ${when(resetsAt)}.`),
  );
}
