// A sighting's clip and scene, with a box that follows the person.

import { clusterPath, request } from "../api.js";
import { reason } from "../casework.js";
import { h } from "../dom.js";
import { picture } from "../pictures.js";
import { attempt, say, state } from "../state.js";
import { crops, dialog, message, named, quiet } from "./parts.js";

/** @import { View } from "../dom.js" */
/** @import { Footage, FootageDialog, Sighting } from "../types.js" */

const LAST_BOX_SECONDS = 0.3;

/** @type {(boxes: number[][], seconds: number) => number[] | null} */
function boxAt(boxes, seconds) {
  const place = boxes.findLastIndex(([time]) => time <= seconds);
  const [before, after] = [boxes[place], boxes[place + 1]];
  if (!before || !after) return before && seconds - before[0] < LAST_BOX_SECONDS ? before : null;
  const share = (seconds - before[0]) / (after[0] - before[0]);
  return before.map((each, side) => each + share * (after[side] - each));
}

/** @type {(player: Element, footage: Footage, leadSeconds: number) => void} It moves too often to go through the state. */
function followPerson(player, { boxes, frame_size: size }, leadSeconds) {
  const [video, marker] = /** @type {[HTMLVideoElement, HTMLElement]} */ ([...player.children]);
  video.muted = true;
  video.style.setProperty("--shape", String(size ? size[0] / size[1] : 16 / 9));
  const move = () => {
    if (!player.isConnected) return;
    const box = size && boxAt(boxes, video.currentTime - leadSeconds);
    marker.hidden = !box;
    if (box) {
      const [left, top, right, bottom] = box.slice(1).map((side, place) => (100 * side) / size[place % 2]);
      marker.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
    }
    requestAnimationFrame(move);
  };
  move();
}

/** @type {(sighting: Sighting, footage: Footage) => View | null} */
function player(sighting, footage) {
  if (!footage.clip || state.messages.dialog?.isFault) return null;
  const leadSeconds = (Date.parse(sighting.start) - Date.parse(footage.clip.start)) / 1000;
  // A video element does not say why it failed, so the node is asked.
  const onerror = () =>
    attempt("dialog", async () => {
      await request(clusterPath(sighting.cluster, "clip", reason()));
      say("dialog", "This browser cannot play the clip.", true);
    });
  return h(
    "div",
    { id: "player", drawn: (/** @type {Element} */ element) => followPerson(element, footage, leadSeconds) },
    h("video", { id: "clip", src: footage.clip.url, controls: true, autoplay: true, playsinline: true, onerror }),
    h("div", { class: "region" }),
  );
}

/** @type {(dialog: FootageDialog) => View} */
export function footageDialog({ sighting, footage }) {
  return dialog(
    named(sighting),
    h(
      "p",
      { id: "footage-note" },
      footage.clip?.whole === false ? "Part of the recording has gone, so the clip is not whole." : footage.problem,
    ),
    message("dialog"),
    player(sighting, footage),
    h(
      "div",
      { id: "scene", class: "row" },
      sighting.scene && picture(clusterPath(sighting.cluster, "scene", reason()), "The scene, with the person marked"),
      crops(sighting, 6),
    ),
    sighting.file && quiet(`${sighting.file}, ${sighting.offset_seconds} s in`),
  );
}
