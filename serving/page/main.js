// Starts the page, and ties the browser's events to it.

import { href, START } from "./address.js";
import { hasUnsent, startWithPictures } from "./casework.js";
import { draw } from "./dom.js";
import { followAddress } from "./loading.js";
import { checkRegularly, refuse, resume, signIn, signOut } from "./session.js";
import { events, state } from "./state.js";
import { page, title } from "./views/page.js";

let isDrawDue = false;

// A draw can itself cause events, such as a field's blur, so draws never nest.
function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    document.title = title();
    draw(page());
  });
}

function takeAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return followAddress();
  signOut();
  history.replaceState(null, "", href(START));
  signIn(token);
}

/** @type {(event: Event, files: FileList | undefined) => void} */
function takeFiles(event, files) {
  if (!files?.length) return;
  event.preventDefault();
  if (state.status && !state.dialog) startWithPictures(state.address.view === "start" ? "picture" : "view", [...files]);
}

events.addEventListener("change", drawSoon);
events.addEventListener("address", followAddress);
events.addEventListener("refused", refuse);
addEventListener("hashchange", takeAddress);
addEventListener("beforeunload", (event) => hasUnsent() && event.preventDefault());
addEventListener("paste", (event) => takeFiles(event, event.clipboardData?.files));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => takeFiles(event, event.dataTransfer?.files));

if (sessionStorage.getItem("token") && !location.hash.startsWith("#token=")) resume();
else takeAddress();
checkRegularly();
