// The administrator's screens. Anyone else sees only spending.

import { h, notice } from "../lib/dom.js";
import { endpointsScreen } from "./endpoints.js";
import { keysScreen } from "./keys.js";
import { ownLimits } from "./own_limits.js";
import { queueScreen } from "./queue.js";
import { spendScreen } from "./spend.js";
import { tenantsScreen } from "./tenants.js";

const SCREENS = {
  "": { title: "Spend", build: spendScreen },
  endpoints: { title: "Endpoints", build: endpointsScreen },
  queue: { title: "Queue", build: queueScreen },
  keys: { title: "Keys", build: keysScreen },
  tenants: { title: "Tenants", build: tenantsScreen },
};
const NO_ADMINISTRATOR =
  "Endpoints, the queue, keys and tenants are for an administrator, and this server has none. " +
  "Start it with a secret of your choice in `INNERPOND_API_KEY`, and enter that under Key.";

export async function operationsView({ argument, setup, signal }) {
  if (setup.role === "tenant") {
    const parts = await Promise.all([ownLimits(setup, signal), spendScreen(signal, setup)]);
    return h("div.stack", {}, h("h1", {}, `What ${setup.tenant} has spent`), parts);
  }
  if (setup.role === "anyone") {
    return h(
      "div.stack",
      {},
      h("h1", {}, "Operations"),
      notice(NO_ADMINISTRATOR),
      await spendScreen(signal, setup),
    );
  }
  if (!Object.hasOwn(SCREENS, argument)) throw new Error("There is no such page.");
  const tab = ([name, { title }]) =>
    h("a", { href: `#/operations/${name}`, "aria-current": name === argument && "page" }, title);
  return h(
    "div.stack",
    {},
    h("h1", {}, "Operations"),
    h("nav.tabs", { "aria-label": "Operations" }, Object.entries(SCREENS).map(tab)),
    await SCREENS[argument].build(signal, setup),
  );
}
