// Makes, changes, rotates and revokes API keys.

import { call } from "../lib/api.js";
import { formDialog } from "../lib/dialogs.js";
import { badge, card, empty, h, smallPrint, table } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { button, checkbox, field } from "../lib/forms.js";
import { limitFields, limitsIn, otherLimits, spentOf } from "./limits.js";
import { polled } from "./polling.js";
import { showSecret } from "./secrets.js";

const COLUMNS = ["Key", "Tenant", "State", "#Today", "#This month", "Other limits", "Actions"];

export function keysScreen(signal) {
  return polled("admin/keys", signal, ({ data: keys }, refresh) => {
    const action = (label, work, key, classes) => {
      const thenRefresh = async () => {
        await work(key);
        await refresh();
      };
      return button(label, thenRefresh, {
        class: classes,
        id: `${label}-${key?.id}`,
        "aria-label": key && `${label} ${key.id}`,
      });
    };
    const row = (key) => [
      [h("b", {}, key.label), smallPrint(h("code", {}, key.id))],
      key.tenant,
      state(key),
      spentOf(key.spent_today_usd, key.daily_usd),
      spentOf(key.spent_month_usd, key.monthly_usd),
      otherLimits(key),
      key.state !== "revoked" &&
        h(
          "div.row",
          {},
          action("Edit", edit, key, "quiet"),
          key.state === "active" && action("Rotate", rotate, key, "quiet"),
          action("Revoke", revoke, key, "quiet danger"),
        ),
    ];
    return card(
      "Keys",
      h("div.row", {}, action("Make a key", create, null, "primary")),
      keys.length > 0
        ? table(COLUMNS, keys.map(row))
        : empty("There are no keys yet. Make one for each app or team."),
    );
  });
}

function state({ state, expires_at, overlap_ends_at }) {
  return [
    badge(state, state === "active" ? "good" : "plain"),
    state === "active" && expires_at && smallPrint(`Expires ${when(expires_at)}`),
    overlap_ends_at && smallPrint(`Its old secret works until ${when(overlap_ends_at)}`),
  ];
}

function expiryDay(key) {
  return key?.expires_at ? new Date(key.expires_at * 1000).toISOString().slice(0, 10) : "";
}

function keyFields(key) {
  return [
    field("Label", h("input", { name: "label", maxlength: 200, value: key?.label }), "Who or what uses it"),
    limitFields(key),
    field(
      "Expires on",
      h("input", { name: "expires_at", type: "date", value: expiryDay(key) }),
      "At 00:00 UTC. Empty means never",
    ),
  ];
}

function settingsIn(values, key) {
  const settings = { label: values.label.trim(), ...limitsIn(values) };
  // The form shows only the day, so an unchanged one must not replace the exact time.
  if (values.expires_at !== expiryDay(key)) settings.expires_at = values.expires_at || null;
  return settings;
}

async function create() {
  const tenant = h("input", {
    name: "tenant",
    maxlength: 64,
    "data-missing": "Name the team or app that this key belongs to.",
  });
  const work = (values) =>
    call("admin/keys", { body: { tenant: values.tenant.trim(), ...settingsIn(values) } });
  const made = await formDialog(
    { title: "Make a key", action: "Make the key", work },
    field("Tenant", tenant, "Keys of one tenant share their debates, files and memory"),
    keyFields(),
  );
  if (made) showSecret(`The new key for ${made.tenant}`, made.key);
}

function edit(key) {
  const work = (values) => call(`admin/keys/${key.id}`, { method: "PATCH", body: settingsIn(values, key) });
  return formDialog({ title: `Edit the key ${key.id}`, action: "Save", work }, keyFields(key));
}

async function rotate(key) {
  const work = (values) =>
    call(`admin/keys/${key.id}/rotate`, { body: values.at_once ? { overlap_s: 0 } : {} });
  const rotated = await formDialog(
    { title: `Rotate the key ${key.id}?`, action: "Make a new secret", work },
    h(
      "p",
      {},
      "It keeps its limits and its spending. The old secret works for one more day, so that apps can move over.",
    ),
    checkbox("End the old secret now, as after a leak", { name: "at_once" }),
  );
  if (rotated) showSecret(`The new secret of ${key.id}`, rotated.key);
}

function revoke(key) {
  const work = () => call(`admin/keys/${key.id}`, { method: "DELETE" });
  return formDialog(
    { title: `Revoke the key ${key.id}?`, action: "Revoke it", isDestructive: true, work },
    h("p", {}, `It stops working at once, and for good. The debates of ${key.tenant} are kept.`),
  );
}
