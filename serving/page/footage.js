// A sighting's scene and clip, in a dialog.

import { read, request } from "./api.js";
import { blobImage, element, when } from "./parts.js";

/** @import { Footage, Sighting } from "./api.js" */

const dialog = /** @type {HTMLDialogElement} */ (element("footage"));
const video = /** @type {HTMLVideoElement} */ (element("clip"));
const marker = element("clip-marker");
const LAST_BOX_SECONDS = 0.3;

let opened = 0; // numbers the openings, so that a late answer to an earlier one is dropped

/** @type {(text: string) => void} */
function note(text) {
  element("footage-note").textContent = text;
}

/** @type {(boxes: number[][], seconds: number) => number[] | null} */
function boxAt(boxes, seconds) {
  const place = boxes.findLastIndex(([time]) => time <= seconds);
  const [before, after] = [boxes[place], boxes[place + 1]];
  if (!before || !after) return before && seconds - before[0] < LAST_BOX_SECONDS ? before : null;
  const share = (seconds - before[0]) / (after[0] - before[0]);
  return before.map((each, side) => each + share * (after[side] - each));
}

/** @type {(footage: Footage, leadSeconds: number, turn: number) => void} */
function followPerson({ boxes, frame_size: size }, leadSeconds, turn) {
  const draw = () => {
    const box = size && turn === opened && boxAt(boxes, video.currentTime - leadSeconds);
    marker.hidden = !box;
    if (box) {
      const [left, top, right, bottom] = box.slice(1).map((side, place) => (100 * side) / size[place % 2]);
      marker.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
    }
    if (turn === opened) requestAnimationFrame(draw);
  };
  draw();
}

/** @type {(sighting: Sighting, reason: string) => Promise<void>} */
export async function showFootage(sighting, reason) {
  const turn = ++opened;
  const [path, query] = [`clusters/${encodeURIComponent(sighting.cluster)}`, new URLSearchParams({ reason })];
  /** @type {[Footage, Blob | false]} */
  const [footage, scene] = await Promise.all([
    read(`${path}/footage?${query}`),
    sighting.scene && request(`${path}/scene?${query}`).then((response) => response.blob()),
  ]);
  if (turn !== opened) return;
  element("footage-title").textContent = `${sighting.camera}, ${when(sighting.start)}`;
  element("footage-file").textContent = sighting.file ? `${sighting.file}, ${sighting.offset_seconds} s in` : "";
  element("scene").replaceChildren(...(scene ? [blobImage(scene, "The scene, with the person marked")] : []));
  element("player").hidden = !footage.clip;
  note(footage.clip?.whole === false ? "Part of the recording has gone, so the clip is not whole." : footage.problem);
  dialog.showModal();
  if (!footage.clip) return;
  video.onerror = () => {
    element("player").hidden = true;
    // A video element does not say why, so the node is asked.
    request(`${path}/clip?${query}`).then(
      () => note("This browser cannot play the clip."),
      (error) => note(error.message),
    );
  };
  video.src = footage.clip.url;
  followPerson(footage, (Date.parse(sighting.start) - Date.parse(footage.clip.start)) / 1000, turn);
}

dialog.onclose = () => {
  opened++;
  video.onerror = null;
  video.removeAttribute("src");
  video.load();
  element("scene").replaceChildren();
};
