// With tenants, the page is of them all, or of the one that its address names.

import { byId, element, empty, row, show, table, word } from "./elements.js";
import { count, whole } from "./formats.js";

export function drawTenants({ tenants }) {
  byId("tenants-card").hidden = !tenants;
  if (!tenants) return;
  const link = (name) => element("a", { href: `?${new URLSearchParams({ tenant: name })}` }, word(name));
  const all = element("a", { href: "./" }, "Show all tenants");
  const rows = tenants.largest.map(([name, learned]) => row(link(name), `${whole(learned)} learned`));
  if (tenants.chosen === null) {
    const about = `${count(tenants.count, "tenant")}. Choose one to see its classes and its model.`;
    show("tenants", element("p", {}, about), rows.length ? table(rows) : empty("None has a label yet."));
  } else {
    const about = tenants.is_known ? "Quality and the model are those of " : "Nothing has been learned for ";
    show("tenants", element("p", {}, about, word(tenants.chosen), ". ", all));
  }
}
