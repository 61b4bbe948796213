// Sets the limits that a tenant's keys share, and hands it what belongs to no tenant.

import { call } from "../lib/api.js";
import { formDialog, showDialog } from "../lib/dialogs.js";
import { card, empty, h, smallPrint, table } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { button, field } from "../lib/forms.js";
import { limitFields, limitsIn, otherLimits, spentOf } from "./limits.js";
import { polled } from "./polling.js";
import { showSecret } from "./secrets.js";

const COLUMNS = ["Tenant", "#Active keys", "#Today", "#This month", "Other limits", "Actions"];
const pathOf = ({ name }) => `admin/tenants/${encodeURIComponent(name)}`;

export function tenantsScreen(signal) {
  return polled("admin/tenants", signal, ({ data: tenants }, refresh) => {
    const action = (label, work, tenant) => {
      const thenRefresh = async () => {
        await work(tenant);
        await refresh();
      };
      return button(label, thenRefresh, {
        class: "quiet",
        id: `${label}-${tenant.name}`,
        "aria-label": `${label}: ${tenant.name}`,
      });
    };
    const row = (tenant) => [
      [h("b", {}, tenant.name), tenant.webhook_url && smallPrint(`Webhook: ${tenant.webhook_url}`)],
      String(tenant.active_keys),
      spentOf(tenant.spent_today_usd, tenant.daily_usd),
      spentOf(tenant.spent_month_usd, tenant.monthly_usd),
      otherLimits(tenant),
      h("div.row", {}, action("Edit", edit, tenant), action("Hand over debates", adopt, tenant)),
    ];
    const none = empty(
      "A tenant begins with its first key. ",
      h("a", { href: "#/operations/keys" }, "Make one."),
    );
    return card("Tenants", tenants.length > 0 ? table(COLUMNS, tenants.map(row)) : none);
  });
}

async function edit(tenant) {
  const work = (values) =>
    call(pathOf(tenant), {
      method: "PUT",
      body: { ...limitsIn(values), webhook_url: values.webhook_url.trim() || null },
    });
  const saved = await formDialog(
    { title: `Edit ${tenant.name}`, action: "Save", work },
    h("p", {}, "All its keys share these limits, on top of their own."),
    limitFields(tenant),
    field(
      "Webhook URL",
      h("input", { name: "webhook_url", value: tenant.webhook_url }),
      "It is called when a background debate ends",
    ),
  );
  if (saved?.webhook_secret) showSecret(`The webhook secret of ${tenant.name}`, saved.webhook_secret);
}

async function adopt(tenant) {
  const send = (isDryRun) => call(`${pathOf(tenant)}/adopt`, { body: { dry_run: isDryRun } });
  const inWords = ({ debates, scopes, files }) =>
    `${counted(debates, "debate")}, ${counted(scopes, "memory scope")} and ${counted(files, "file")}`;
  const found = await send(true);
  if (found.debates + found.scopes + found.files === 0) {
    showDialog(
      "There is nothing to hand over",
      h("p", {}, "Every debate, memory scope and file already has a tenant."),
    );
    return;
  }
  const moved = await formDialog(
    {
      title: `Hand over to ${tenant.name}?`,
      action: "Hand them over",
      isDestructive: true,
      work: () => send(false),
    },
    h(
      "p",
      {},
      `${inWords(found)} belong to no tenant, as they were made before the first key, or with the administrator’s.`,
    ),
    h("p", {}, `Every key of ${tenant.name} will be able to read them. This cannot be undone.`),
    Object.entries(found.renamed_scopes).map(([from, to]) =>
      smallPrint(`The scope “${from}” will be renamed “${to}”.`),
    ),
  );
  if (moved) showDialog("Handed over", h("p", {}, `${tenant.name} now has ${inWords(moved)} more.`));
}
