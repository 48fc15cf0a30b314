const MATCHES = 24;
const CROPS_SHOWN = 4;
const element = (id) => document.getElementById(id);
const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
let latestSearch = 0;

async function ask(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token"))}` };
  const response = await fetch(`v1/${path}`, { ...options, headers });
  if (response.status === 401) showSignedIn(false);
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

function showSignedIn(signedIn) {
  element("sign-in").hidden = signedIn;
  element("query").hidden = !signedIn;
}

function say(text) {
  element("message").textContent = text;
}

function showPicture(image, blob) {
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

async function showStatus() {
  const status = await (await ask("status")).json();
  element("summary").textContent = `${status.indexed.toLocaleString()} sightings, model ${status.model}`;
  showSignedIn(true);
}

function card(match) {
  const item = element("match").content.cloneNode(true);
  item.querySelector("h2").textContent = match.camera;
  item.querySelector(".when").textContent = times.formatRange(new Date(match.start), new Date(match.end));
  item.querySelector(".score").textContent = `Similarity ${match.score.toFixed(2)}`;
  for (let number = 0; number < Math.min(match.crops, CROPS_SHOWN); number++) {
    const image = item.querySelector(".crops").appendChild(new Image());
    image.alt = `Crop ${number + 1} from ${match.camera}`;
    ask(`clusters/${encodeURIComponent(match.cluster)}/crops/${number}`)
      .then(async (response) => showPicture(image, await response.blob()))
      .catch(() => image.remove());
  }
  return item;
}

async function search(file) {
  if (!file) return;
  const thisSearch = ++latestSearch;
  showPicture(element("preview"), file);
  element("preview").hidden = false;
  element("matches").replaceChildren();
  say("Searching…");
  const body = new FormData();
  body.append("image", file);
  body.append("limit", MATCHES);
  try {
    const { matches } = await (await ask("search", { method: "POST", body })).json();
    if (thisSearch !== latestSearch) return;
    element("matches").replaceChildren(...matches.map(card));
    say(matches.length ? "The closest sightings, best first. They may not be this person." : "Nobody has been seen yet.");
    await showStatus();
  } catch (error) {
    if (thisSearch === latestSearch) say(error.message);
  }
}

function signIn(token) {
  if (token) sessionStorage.setItem("token", token.trim());
  showStatus().then(() => say(""), (error) => say(error.message));
}

function signInFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  signIn(token);
}

element("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(element("token").value);
};
element("picture").onchange = (event) => search(event.target.files[0]);
document.onpaste = (event) => search(event.clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  search(event.dataTransfer.files[0]);
};
window.onhashchange = signInFromAddress;
signInFromAddress();
