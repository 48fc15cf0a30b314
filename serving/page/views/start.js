// Where a case begins: with a picture, or a few words.

import { openCase, startWithPictures } from "../casework.js";
import { h } from "../dom.js";
import { state } from "../state.js";
import { field, fileButton, form, heading, link, message, quiet } from "./parts.js";

function byDescription() {
  if (state.status?.described === null) return [quiet("Search by description is off. An admin can turn it on.")];
  const { text = "", "start-reason": reason = "" } = state.drafts;
  return [
    form(
      () => openCase("text", { text, reason }),
      { class: "row" },
      field("text", "What they wear or carry", { placeholder: "a red coat, blue jeans, a black backpack" }),
      h("button", { class: "main" }, "Search"),
    ),
    message("text"),
    quiet("Write it in English. Many people may fit, so you pick the right one and the case goes on from there."),
  ];
}

export function startView() {
  return [
    heading("Find someone"),
    h(
      "div",
      { class: "narrow" },
      field("start-reason", "Reason, for the log", { maxlength: 500, placeholder: "You can also give it later" }),
    ),
    h(
      "div",
      { class: "columns" },
      h(
        "section",
        { class: "panel" },
        h("h2", {}, "From a picture"),
        fileButton("picture", "Choose a picture", (files) => startWithPictures("picture", files)),
        message("picture"),
        quiet("Or drop or paste one anywhere. A whole frame will do. The picture is not stored."),
      ),
      h("section", { class: "panel" }, h("h2", {}, "From a description"), byDescription()),
    ),
    h("p", {}, "Or pick someone from the ", link("recent sightings", { view: "recent" }), "."),
  ];
}
