// Handing a case over, keeping it open, and erasing its person.

import { erase, exportCase, reason, watch } from "../casework.js";
import { h } from "../dom.js";
import { download } from "../pictures.js";
import { state } from "../state.js";
import { counted, when, zone } from "../words.js";
import { button, crops, dialog, field, form, message, named, quiet } from "./parts.js";

/** @import { ReceiptDialog, SightingsDialog } from "../types.js" */

const FORMATS = [
  ["evidence", "Evidence package", "A zip with a report to print, the clips, a table and checksums."],
  ["sheet", "Contact sheet", "One page of pictures."],
  ["csv", "Table", "A CSV file of cameras and times."],
];

/** @type {(label: string) => import("../dom.js").View} */
const reasonField = (label) =>
  field("why", label, { value: reason(), required: true, pattern: ".*\\S.*", maxlength: 500 });

/** @type {(dialog: SightingsDialog) => import("../dom.js").View} */
export function exportDialog({ sightings }) {
  return dialog(
    "Export",
    h("p", {}, `The file will hold the ${counted(sightings.length, "confirmed sighting")}, and no others.`),
    FORMATS.map(([format, name, about]) =>
      h(
        "div",
        { class: "choice" },
        button(name, () => exportCase(format, sightings)),
        quiet(about),
      ),
    ),
    message("dialog"),
  );
}

export function watchDialog() {
  const { why = reason(), hours = "4" } = state.drafts;
  return dialog(
    "Keep looking",
    form(
      () => watch(Number(hours), why),
      {},
      h(
        "p",
        {},
        "New likely sightings will show in this case, and go to the site's webhook if it has one. This is logged, and admins can see it.",
      ),
      !state.status?.calibrated &&
        h(
          "p",
          { class: "message fault" },
          "The site has not seen enough people yet to call a sighting likely, so none will be reported until it has.",
        ),
      reasonField("Reason"),
      field("hours", "For how many hours, up to 24", {
        type: "number",
        value: "4",
        min: 0.25,
        max: 24,
        step: "any",
        required: true,
      }),
      message("dialog"),
      h("button", { class: "main" }, "Start looking"),
    ),
  );
}

/** @type {(dialog: SightingsDialog) => import("../dom.js").View} */
export function eraseDialog({ sightings }) {
  const likely = state.data.search?.matches.filter((each) => each.likely).length;
  return dialog(
    "Erase this person",
    h(
      "p",
      {},
      `This erases ${counted(sightings.length, "sighting")} for good, from every node. Check that each shows the person.`,
    ),
    h(
      "ul",
      { class: "strip", tabindex: 0, "aria-label": "Sightings to erase" },
      sightings.map((each) => h("li", {}, crops(each, 1), quiet(named(each)))),
    ),
    Boolean(likely) &&
      h("p", { class: "message fault" }, "Some likely matches have no answer yet, and will stay. Review them first."),
    quiet("The recorder's own video, backups and earlier exports are not touched."),
    form(
      () => erase(sightings, state.drafts.why ?? reason()),
      {},
      reasonField("Reason for erasing"),
      message("dialog"),
      h("button", { class: "main danger" }, `Erase ${counted(sightings.length, "sighting")}`),
    ),
  );
}

/** @type {(dialog: ReceiptDialog) => import("../dom.js").View} */
export function receiptDialog({ receipt, sightings }) {
  const facts = [
    `${counted(receipt.erased, "sighting")} erased by ${receipt.who}, on ${when(receipt.time)} (${zone}).`,
    `Reason: ${receipt.reason}`,
  ];
  const erased = sightings.filter((each) => receipt.clusters.includes(each.cluster));
  const lines = [
    "passerby: receipt of an erasure",
    ...facts,
    "",
    ...erased.map((each) => `${named(each)}  ${each.cluster}`),
    "",
  ];
  const save = () => download(new Blob([lines.join("\n")], { type: "text/plain" }), "erasure-receipt.txt");
  return dialog(
    "Erased",
    facts.map((each) => h("p", {}, each)),
    quiet("The audit log has the same entry."),
    button("Save the receipt", save, { class: "main" }),
  );
}
