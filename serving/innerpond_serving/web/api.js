// Calls the gateway. The key is kept for this tab alone.

export const key = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (value) => sessionStorage.setItem("key", value.trim()),
};

async function request(path, { method, body, signal, headers } = {}) {
  let response;
  try {
    response = await fetch(`v1/${path}`, {
      method: method ?? (body ? "POST" : "GET"),
      body: body && JSON.stringify(body),
      headers: { ...headers, ...(key.get() && { authorization: `Bearer ${key.get()}` }) },
      signal,
    });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Is it running?");
  }
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  const message = reply.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const call = async (path, options) => (await request(path, options)).json();

export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path)).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

/** A debate's events after the one numbered `last`. EventSource will not do, since it cannot send a key. */
export async function* events(id, last, signal) {
  const response = await request(`debates/${id}/events`, { signal, headers: { "last-event-id": last } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const lines of blocks.map((block) => block.split("\n"))) {
      const value = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      if (value("data: ")) yield [value("id: "), JSON.parse(value("data: "))];
    }
  }
}
