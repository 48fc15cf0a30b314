// Requests to the node. Every failure becomes an ApiError whose message an operator can read.

/** @typedef {{method?: string, json?: object, body?: FormData, seconds?: number}} Options */

export const UNREACHABLE = 0;
const USUAL_SECONDS = 30;
/** @type {Record<number, string>} */
const OWN_WORDS = {
  [UNREACHABLE]: "The server does not answer.",
  401: "That token is not valid. It may have been revoked. Ask an admin for another.",
  403: "Your role does not allow that. Ask an admin.",
  413: "That file is over 32 MB. Save a smaller copy.",
  429: "The server is busy. Try again in a moment.",
  503: "The server cannot write to its log just now, so it shows nothing. If that lasts, tell an admin.",
};

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} [detail]
   * @param {boolean} [willPass] the node is only loading, and says so in words that can be shown
   */
  constructor(status, detail = "", willPass = false) {
    const isServersFault = status >= 500 && !willPass;
    const fallback = isServersFault || !detail ? "Something went wrong on the server. Tell an admin." : detail;
    super(willPass ? detail : (OWN_WORDS[status] ?? fallback));
    this.status = status;
    this.willPass = willPass || [UNREACHABLE, 429, 503].includes(status);
  }
}

/** @type {(path: string, options?: Options) => Promise<Response>} */
export async function request(path, { method, json, body, seconds = USUAL_SECONDS } = {}) {
  const headers = new Headers({ Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` });
  if (json) headers.set("Content-Type", "application/json");
  const response = await fetch(`v1/${path}`, {
    method: method ?? (json || body ? "POST" : "GET"),
    body: json ? JSON.stringify(json) : body,
    headers,
    signal: AbortSignal.timeout(1000 * seconds),
  }).catch(() => null);
  if (response?.ok) return response;
  if (!response || [502, 504].includes(response.status)) throw new ApiError(UNREACHABLE); // those are a proxy's
  const { detail } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, detail, response.status === 503 && response.headers.has("Retry-After"));
}

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function read(path, options) {
  return (await request(path, options)).json().catch(() => Promise.reject(new ApiError(UNREACHABLE)));
}

/** @type {(cluster: string, part: string, reason: string) => string} */
export const clusterPath = (cluster, part, reason) =>
  `clusters/${encodeURIComponent(cluster)}/${part}?${new URLSearchParams({ reason })}`;
