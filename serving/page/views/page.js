// The whole page: its header, the view that the address names, and any dialog.

import { h } from "../dom.js";
import { signIn, signOut } from "../session.js";
import { state } from "../state.js";
import { counted, zone } from "../words.js";
import { casesView, recentView } from "./browsing.js";
import { caseView } from "./case.js";
import { eraseDialog, exportDialog, receiptDialog, watchDialog } from "./case_dialogs.js";
import { filterDialog } from "./filter.js";
import { footageDialog } from "./footage.js";
import { button, field, form, heading, link, message, quiet } from "./parts.js";
import { pickerDialog, snapshotDialog } from "./regions.js";
import { siteView } from "./site.js";
import { startView } from "./start.js";

/** @import { Child, View } from "../dom.js" */
/** @import { Dialog, Status } from "../types.js" */

/** @type {Record<string, [string, () => Child[]]>} */
const VIEWS = {
  start: ["Find", startView],
  cases: ["Cases", casesView],
  recent: ["Recent", recentView],
  site: ["Site", siteView],
  case: ["Case", caseView],
};

const newSightings = () => Object.entries(state.status?.new_sightings ?? {});

export function title() {
  const count = newSightings().reduce((sum, [, each]) => sum + each, 0);
  return `${count ? `(${count}) ` : ""}${state.status ? VIEWS[state.address.view][0] : "Sign in"} · passerby`;
}

/** @type {(dialog: Dialog) => View} */
function dialogView(dialog) {
  if (dialog.kind === "picker") return pickerDialog(dialog);
  if (dialog.kind === "footage") return footageDialog(dialog);
  if (dialog.kind === "snapshot") return snapshotDialog(dialog);
  if (dialog.kind === "export") return exportDialog(dialog);
  if (dialog.kind === "erase") return eraseDialog(dialog);
  if (dialog.kind === "receipt") return receiptDialog(dialog);
  return dialog.kind === "filter" ? filterDialog() : watchDialog();
}

/** @type {(status: Status) => View[]} */
function navigation({ who, role }) {
  const tabs = Object.entries(VIEWS).filter(([view]) => view !== "case");
  return [
    h(
      "nav",
      { "aria-label": "Views" },
      tabs.map(([view, [name]]) => link(name, { view }, { "aria-current": view === state.address.view && "page" })),
    ),
    h(
      "p",
      { id: "user" },
      h("span", {}, h("b", {}, who), ` (${role})`),
      button("Sign out", () => signOut()),
    ),
  ];
}

function banners() {
  const elsewhere = newSightings().filter(([id]) => id !== state.address.id);
  return h(
    "div",
    { id: "banners", role: "alert" },
    !state.isConnected &&
      h("p", { class: "lost" }, "The server does not answer. This page will go on when it is back."),
    elsewhere
      .slice(0, 3)
      .map(([id, count]) =>
        h("p", { key: id }, link(`${counted(count, "new sighting")} in an open case`, { view: "case", id })),
      ),
  );
}

function signInView() {
  if (state.isSigningIn && !state.drafts.token) return [heading("Signing in…")];
  /** @param {HTMLElement} element */
  const drawn = (element) => element.focus();
  return [
    heading("Sign in"),
    form(
      () => signIn(state.drafts.token ?? ""),
      { class: "panel narrow" },
      field("token", "Token", { type: "password", required: true, autocomplete: "current-password", drawn }),
      h("button", { class: "main" }, "Sign in"),
      message("sign-in"),
      quiet("An admin makes tokens, one for each person."),
    ),
  ];
}

export function page() {
  const { status, address, dialog, isLoading } = state;
  return [
    h("header", {}, h("p", { id: "brand" }, "passerby"), status && navigation(status)),
    banners(),
    h(
      "main",
      { key: status ? `${address.view}/${address.id}` : "signed-out", "aria-busy": String(isLoading) },
      status ? VIEWS[address.view][1]() : signInView(),
    ),
    status &&
      h("footer", { class: "quiet" }, `${counted(status.indexed, "sighting")} can be searched. Times are in ${zone}.`),
    dialog && dialogView(dialog),
  ];
}
