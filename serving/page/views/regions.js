// Dialogs in which a box is drawn on a picture: around the person sought, or a region that a camera should ignore.

import { copy } from "../casework.js";
import { h } from "../dom.js";
import { state, update } from "../state.js";
import { when } from "../words.js";
import { button, dialog, field, form, message, quiet } from "./parts.js";

/** @import { Child, View } from "../dom.js" */
/** @import { PickerDialog, SnapshotDialog } from "../types.js" */

const SIDES = ["Left", "Top", "Right", "Bottom"];
const LEAST_SHARE = 0.01; // a smaller box is a click

/** @type {(box: number[], kind?: string, ...label: Child[]) => View} Boxes are left, top, right, bottom, as shares. */
function region([left, top, right, bottom], kind = "", ...label) {
  const inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  return h("div", { class: `region ${kind}`, style: { inset } }, label);
}

/** @type {(box: number[]) => boolean} */
const isBox = ([left, top, right, bottom]) => right - left > LEAST_SHARE && bottom - top > LEAST_SHARE;

/** @type {(src: string, alt: string, regions: Child[], onBox: (box: number[], isDone: boolean) => void) => View} */
function canvas(src, alt, regions, onBox) {
  /** @param {PointerEvent & {currentTarget: HTMLElement}} down */
  const onpointerdown = (down) => {
    const surface = down.currentTarget;
    const frame = surface.getBoundingClientRect();
    /** @type {(event: PointerEvent) => number[]} */
    const place = ({ x, y }) =>
      [(x - frame.x) / frame.width, (y - frame.y) / frame.height].map((each) => Math.min(1, Math.max(0, each)));
    /** @type {(isDone: boolean) => (event: PointerEvent) => void} */
    const report = (isDone) => (event) => {
      const [[x, y], [toX, toY]] = [place(down), place(event)];
      onBox([Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)], isDone);
    };
    const drag = new AbortController();
    surface.setPointerCapture(down.pointerId);
    surface.addEventListener("pointermove", report(false), drag);
    surface.addEventListener("pointerup", report(true), drag);
    surface.addEventListener("lostpointercapture", () => drag.abort(), drag);
  };
  return h("div", { class: "canvas", onpointerdown }, h("img", { src, alt, draggable: "false" }), regions);
}

/** @type {(onBox: (box: number[]) => void) => View} For those who cannot drag. */
function typedBox(onBox) {
  const props = { type: "number", min: 0, max: 100, step: "any", required: true };
  const submit = () => onBox(SIDES.map((side) => Number(state.drafts[side]) / 100));
  return h(
    "details",
    {},
    h("summary", {}, "Type a box instead"),
    form(
      submit,
      { class: "row sides" },
      SIDES.map((side) => field(side, `${side}, %`, props)),
      h("button", {}, "Set the box"),
    ),
  );
}

/** @type {(picker: PickerDialog) => View} */
export function pickerDialog(picker) {
  const { cropped, box, choose } = picker;
  /** @type {(text: string) => number[]} */
  const shares = (text) => text.split(",").map((side, place) => Number(side) / cropped.size[place % 2]);
  const found = cropped.people.map((each) => shares(each.box));
  /** @type {(drawn: number[], isDone?: boolean) => void} */
  const onBox = (drawn, isDone) => {
    const [x, y] = drawn;
    const clicked = found.findIndex(([left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom);
    if (isDone && !isBox(drawn) && clicked >= 0) choose(cropped.people[clicked].box);
    else update({ dialog: { ...picker, box: isBox(drawn) ? drawn : null } });
  };
  const inPixels = () => (box ?? []).map((share, place) => Math.round(share * cropped.size[place % 2])).join(",");
  return dialog(
    "Who are you looking for?",
    h(
      "p",
      {},
      found.length
        ? "Pick a person, or drag a box around them."
        : "Nobody was found in this picture. Drag a box around the person.",
    ),
    h(
      "div",
      { id: "people" },
      cropped.people.map((each, place) =>
        button([h("img", { src: each.picture, alt: "" }), `Person ${place + 1}`], () => choose(each.box), {
          autofocus: place === 0,
        }),
      ),
    ),
    canvas(
      cropped.picture,
      "Your picture",
      [...found.map((each, place) => region(each, "found", h("b", {}, place + 1))), box && region(box)],
      onBox,
    ),
    message("dialog"),
    h(
      "div",
      { class: "actions" },
      box && button("Search for this box", () => choose(inPixels()), { class: "main", key: "box" }),
      button("Use the whole picture", () => choose("whole"), { key: "whole" }),
    ),
    typedBox(onBox),
  );
}

/** @type {(shown: SnapshotDialog) => View} */
export function snapshotDialog(shown) {
  const { camera, snapshot, regions, drawing } = shown;
  const setting = `ignore = [${regions.map((each) => `[${each.map((side) => side.toFixed(3)).join(", ")}]`).join(", ")}]`;
  /** @type {(box: number[], isDone?: boolean) => void} */
  const onBox = (box, isDone = true) =>
    update({
      dialog: { ...shown, regions: isDone && isBox(box) ? [...regions, box] : regions, drawing: isDone ? null : box },
    });
  return dialog(
    camera,
    quiet(
      `As it was on ${when(snapshot.time)}, with people blurred. Drag a box over anything to ignore, such as a street or a screen.`,
    ),
    canvas(
      snapshot.picture,
      `The view from ${camera}`,
      [...regions, drawing].map((each) => each && region(each, "ignored")),
      onBox,
    ),
    h("p", {}, "Put this in the camera's entry in the config file:"),
    h("p", {}, h("code", { id: "ignore" }, setting)),
    h(
      "div",
      { class: "actions" },
      button("Copy", () => copy("dialog", setting), { class: "main" }),
      button("Remove the last box", () => update({ dialog: { ...shown, regions: regions.slice(0, -1) } })),
    ),
    message("dialog"),
    typedBox(onBox),
  );
}
