// Signing in and out, and the regular check that notices a revoked token, a lost server and new sightings.

import { href, START } from "./address.js";
import { ApiError, read, UNREACHABLE } from "./api.js";
import { hasUnsent } from "./casework.js";
import { load, loadFailedForNow } from "./loading.js";
import { retryPictures } from "./pictures.js";
import { reset, say, session, state, update } from "./state.js";

/** @import { Site, Status } from "./types.js" */

const CHECK_SECONDS = 2;
const ANSWER_SECONDS = 5; // after which the server counts as lost

/** @type {() => Promise<Status>} */
function readStatus() {
  const { view, id } = state.address;
  return read(view === "case" ? `status?case=${id}` : "status", { seconds: ANSWER_SECONDS });
}

/** @type {(token: string) => Promise<void>} */
export async function signIn(token) {
  sessionStorage.setItem("token", token.trim());
  update({ isSigningIn: true, messages: {} });
  try {
    const [status, site] = await Promise.all([readStatus(), /** @type {Promise<Site>} */ (read("site"))]);
    update({ status, site, isSigningIn: false, isConnected: true, drafts: {} });
    load();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    sessionStorage.clear();
    update({ isSigningIn: false });
    say("sign-in", error.message, true);
  }
}

/** For a tab that was signed in before it was reloaded. It waits for a server that is away. */
export async function resume() {
  update({ isSigningIn: true });
  await check();
}

/** @type {(why?: string) => void} Nothing of one user's stays for the next. */
export function signOut(why = "") {
  sessionStorage.clear();
  history.replaceState(null, "", href(START));
  reset();
  say("sign-in", why, true);
}

export const refuse = () => signOut("You have been signed out, as your token was revoked.");

async function check() {
  const [begun, before] = [session, state];
  try {
    const status = await readStatus();
    const isSiteWanted = !before.site || before.address.view === "site";
    const site = isSiteWanted ? /** @type {Site} */ (await read("site", { seconds: ANSWER_SECONDS })) : state.site;
    if (begun !== session) return;
    const { id, view } = state.address;
    const hasNews = view === "case" && (status.new_sightings[id] ?? 0) > (before.status?.new_sightings[id] ?? 0);
    const shown = id === before.address.id && !state.isLoading && state.data.case?.case;
    const isOutdated = shown && (status.case_updated ?? "") > shown.updated;
    update({ status, site, isConnected: true, isSigningIn: false, messages: state.isConnected ? state.messages : {} });
    retryPictures();
    const isDue =
      !before.status || !before.isConnected || hasNews || isOutdated || (loadFailedForNow() && !state.isLoading);
    if (isDue && !hasUnsent()) load();
  } catch (error) {
    if (begun !== session || !(error instanceof ApiError)) return;
    if (error.status === 401) refuse();
    else if (error.status === UNREACHABLE || error.status === 503) update({ isConnected: false });
  }
}

export async function checkRegularly() {
  while (true) {
    await new Promise((wake) => setTimeout(wake, 1000 * CHECK_SECONDS));
    if (sessionStorage.getItem("token") && (state.status || !state.isConnected)) await check();
  }
}
