// Requests to the node, with the token.

export class Refused extends Error {
  constructor(status, body) {
    super(body.detail);
    Object.assign(this, { status, people: body.people, image: body.image });
  }
}

export async function ask(path, { json, ...options } = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token"))}` };
  if (json) {
    headers["Content-Type"] = "application/json";
    options = { method: "POST", body: JSON.stringify(json) };
  }
  const response = await fetch(`v1/${path}`, { ...options, headers });
  if (response.ok) return response;
  throw new Refused(response.status, await response.json().catch(() => ({ detail: `The server answered ${response.status}.` })));
}

export const read = async (path, options) => (await ask(path, options)).json();
