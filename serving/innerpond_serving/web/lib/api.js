// Calls the server. The key is kept for this tab alone.

export const key = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (value) => sessionStorage.setItem("key", value),
};

/** The server's refusal. `status` is 0 if no answer came. */
export class ApiError extends Error {
  constructor(status, { message, code, param } = {}) {
    super(message ?? `The server answered with the status ${status}.`);
    Object.assign(this, { status, code, param });
  }
}

/** A refused key brings up the key prompt, unless the request was only trying `triedKey`. */
export async function request(path, { method, body, signal, headers = {}, triedKey } = {}) {
  const secret = triedKey ?? key.get();
  let response;
  try {
    response = await fetch(`v1/${path}`, {
      method: method ?? (body ? "POST" : "GET"),
      body: body && JSON.stringify(body),
      headers: secret ? { ...headers, authorization: `Bearer ${secret}` } : headers,
      signal,
    });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, { message: "The server cannot be reached. Check your connection, and try again." });
  }
  if (response.ok) return response;
  if (response.status === 401 && triedKey === undefined) dispatchEvent(new Event("key-refused"));
  const reply = await response.json().catch(() => ({}));
  throw new ApiError(response.status, reply.error);
}

export async function call(path, options) {
  const response = await request(path, options);
  return response.json();
}

export function withQuery(path, parameters) {
  return `${path}?${new URLSearchParams(parameters)}`;
}

export async function download(path, name) {
  const response = await request(path);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
