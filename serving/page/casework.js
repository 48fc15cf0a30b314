// What an operator does: opening a case, answering, exporting, watching and erasing.

import { ApiError, clusterPath, read, request } from "./api.js";
import { cancelLoad, load } from "./loading.js";
import { download } from "./pictures.js";
import { attempt, go, say, session, state, update } from "./state.js";
import { counted, zone } from "./words.js";

/** @import { Case, Cropped, Footage, QueryPictures, Receipt, Sighting } from "./types.js" */

const MOST_PICTURES = 16;
const RETRY_SECONDS = 2;
const CHANGED = "Someone has changed this case meanwhile.";
const EXPORT_SECONDS = 3600;

export const reason = () => state.data.case?.case.reason ?? "";
export const confirmed = () => state.data.case?.decisions.filter((each) => each.same) ?? [];
/** @type {(part?: string) => string} */
const casePath = (part) => ["cases", state.address.id, part].filter(Boolean).join("/");

/** @type {(changed: Case) => void} */
function showCase(changed) {
  if (changed.case.id === state.address.id) update({ data: { ...state.data, case: changed } });
}

/** @type {(place: string, origin: {text?: string, cluster?: string, reason: string}, pictures?: QueryPictures) => unknown} */
export const openCase = (place, origin, pictures) =>
  attempt(place, async (isCurrent) => {
    const { id } = /** @type {Case} */ (await read("cases", { json: origin })).case;
    if (!isCurrent()) return;
    if (pictures) update({ pictures: { ...state.pictures, [id]: pictures } });
    go({ view: "case", id });
  });

/** @type {(file: File, box: string) => Promise<Cropped>} */
function cropOf(file, box) {
  const body = new FormData();
  body.append("image", file);
  body.append("box", box);
  return read("crops", { body });
}

/**
 * Cuts the person out of each file, asking where that is unclear, and then hands over the crops.
 * @param {string} place
 * @param {File[]} files
 * @param {(pictures: QueryPictures) => unknown} done
 * @param {string} firstBox "choose" asks even where it is clear
 */
export function cropAll(place, files, done, firstBox = "auto") {
  if (files.length > MOST_PICTURES) return say(place, `Choose up to ${MOST_PICTURES} pictures of one person.`, true);
  /** @type {(crops: string[], box: string) => Promise<unknown>} */
  const next = (crops, box) =>
    attempt(state.dialog ? "dialog" : place, async (isCurrent) => {
      const cropped = await cropOf(files[crops.length], box);
      if (!isCurrent()) return;
      if (!cropped.is_person)
        return update({ dialog: { kind: "picker", cropped, box: null, choose: (chosen) => next(crops, chosen) } });
      update({ dialog: null });
      const all = [...crops, cropped.picture];
      return all.length < files.length ? next(all, firstBox) : done({ files, crops: all });
    });
  if (files.length) next([], firstBox);
}

/** @type {(place: string, files: File[], given?: string, firstBox?: string) => void} */
export function startWithPictures(place, files, given, firstBox) {
  cropAll(
    place,
    files,
    (pictures) => openCase(place, { reason: given ?? state.drafts["start-reason"] ?? "" }, pictures),
    firstBox,
  );
}

/** @type {(files: File[]) => void} For a case whose picture went with a reload, or was never on this machine. */
export function addPictures(files) {
  const { id } = state.address;
  cropAll("query", files, (pictures) => {
    update({ pictures: { ...state.pictures, [id]: pictures } });
    load();
  });
}

// Changes are sent one after another, and the case is ranked again once the last has been taken.
let sending = Promise.resolve();
let unsent = 0;

export const hasUnsent = () => unsent > 0;

/**
 * Sends a change that is safe to repeat. While the server is away it waits, as the page has promised.
 * @type {(place: string, work: () => Promise<unknown>, refused?: () => void) => void}
 */
function send(place, work, refused) {
  const begun = session;
  unsent++;
  sending = sending.then(async () => {
    while (begun === session) {
      const error = await attempt(place, work);
      if (!(error instanceof ApiError && error.willPass)) {
        if (error && begun === session) refused?.();
        break;
      }
      await new Promise((wake) => setTimeout(wake, 1000 * RETRY_SECONDS));
    }
    if (--unsent === 0 && begun === session) load();
  });
}

/** @type {(text: string) => void} */
export function giveReason(text) {
  const [path, { id }] = [casePath("reason"), state.address];
  if (!state.data.case) return;
  send("reason", async () => {
    const isNew = id !== state.address.id || text !== reason();
    if (isNew) showCase(await read(path, { method: "PUT", json: { reason: text } }));
    if (text && id === state.address.id) say("reason", "Logged.");
  });
}

/** @type {(sightings: Sighting[], same: boolean | null) => void} It shows at once. Null withdraws. */
export function decide(sightings, same) {
  const { case: before, search } = state.data;
  if (!before) return;
  const [path, clusters] = [casePath("decisions"), sightings.map((each) => each.cluster)];
  /** @type {(each: Sighting) => boolean} */
  const isOther = (each) => !clusters.includes(each.cluster);
  const earlier = before.decisions.find((each) => !isOther(each))?.same ?? null;
  const made = same === null ? [] : sightings.map((each) => ({ ...each, same, who: state.status?.who }));
  const decisions = [...before.decisions.filter(isOther), ...made].sort((a, b) => a.start.localeCompare(b.start));
  cancelLoad();
  update({
    data: {
      ...state.data,
      case: { ...before, decisions, new: before.new.filter(isOther) },
      search: search && { ...search, matches: search.matches.filter(isOther) },
    },
    isLoading: true,
    lastDecision: { sightings, same, earlier },
  });
  send(
    "decision",
    () => request(path, { json: { clusters, same } }),
    () => update({ lastDecision: null }),
  );
}

export function undo() {
  if (state.lastDecision) decide(state.lastDecision.sightings, state.lastDecision.earlier);
  update({ lastDecision: null });
}

/** @type {() => Promise<string[]>} What is confirmed now, which a colleague may have changed. */
async function confirmedOnServer() {
  await sending;
  /** @type {Case} */
  const fresh = await read(casePath());
  showCase(fresh);
  return fresh.decisions.filter((each) => each.same).map((each) => each.cluster);
}

/** @type {(sighting: Sighting) => unknown} */
export const play = (sighting) =>
  attempt(`card-${sighting.cluster}`, async (isCurrent) => {
    /** @type {Footage} */
    const footage = await read(clusterPath(sighting.cluster, "footage", reason()));
    if (isCurrent()) update({ dialog: { kind: "footage", sighting, footage } });
  });

/** @type {(format: string, shown: Sighting[]) => unknown} */
export const exportCase = (format, shown) =>
  attempt("dialog", async (isCurrent) => {
    const [expected, more] = [shown.length, format === "evidence" ? { timezone: zone } : {}];
    if ((await confirmedOnServer()).some((name) => !shown.some((each) => each.cluster === name)))
      return say("dialog", `${CHANGED} Close this, and look at the route again.`, true);
    say("dialog", "Making the file…");
    const response = await request("exports", {
      json: { case: state.address.id, format, ...more },
      seconds: EXPORT_SECONDS,
    });
    const [blob, count] = [await response.blob().catch(() => null), Number(response.headers.get("Sightings"))];
    if (!isCurrent()) return;
    if (!blob) return say("dialog", "The download broke off. Try again.", true);
    download(blob, String(response.headers.get("Content-Disposition")).split('"')[1]);
    const gone =
      count < expected ? ` ${counted(expected - count, "other")} had been erased, withdrawn or had expired.` : "";
    say("dialog", `Exported ${counted(count, "confirmed sighting")}.${gone}`);
    if (count !== expected) load();
  });

/** @type {(hours: number, why: string) => unknown} */
export const watch = (hours, why) =>
  attempt("dialog", async () => {
    await sending;
    showCase(await read(casePath("watch"), { method: "PUT", json: { hours, reason: why } }));
    update({ dialog: null });
  });

export const stopWatching = () =>
  attempt("watch", async () => showCase(await read(casePath("watch"), { method: "DELETE" })));

/** @type {(sightings: Sighting[], why: string) => unknown} Only those that the admin was shown. */
export const erase = (sightings, why) =>
  attempt("dialog", async (isCurrent) => {
    const now = await confirmedOnServer();
    if (sightings.some((each) => !now.includes(each.cluster)))
      return say("dialog", `${CHANGED} Nothing has been erased. Close this, and review it again.`, true);
    const json = { clusters: sightings.map((each) => each.cluster), reason: why };
    /** @type {Receipt} */
    const receipt = await read("erasures", { json, seconds: EXPORT_SECONDS });
    if (!isCurrent()) return;
    const { [state.address.id]: _, ...pictures } = state.pictures;
    go({ view: "cases" });
    update({ pictures, dialog: { kind: "receipt", receipt, sightings } });
  });

/** @type {(place: string, text: string) => Promise<void>} */
export async function copy(place, text) {
  try {
    await navigator.clipboard.writeText(text);
    say(place, "Copied.");
  } catch {
    say(place, `This browser does not allow copying here. Copy it by hand: ${text}`); // it needs HTTPS
  }
}
