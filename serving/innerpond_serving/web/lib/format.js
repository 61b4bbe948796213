// Times and counts, as people read them.

export function when(unixSeconds) {
  return new Date(unixSeconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export function duration(seconds) {
  if (seconds < 1) return `${Number(seconds.toFixed(2))} s`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 180) return `${Math.round(seconds)} s`;
  if (seconds < 3 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 72 * 3600) return `${Math.round(seconds / 3600)} hours`;
  return `${Math.round(seconds / 86_400)} days`;
}

export function size(bytes) {
  if (bytes < 1 << 20) return `${Math.ceil(bytes / 1024)} KB`;
  return `${Number((bytes / (1 << 20)).toFixed(1))} MB`;
}

export function counted(number, one, many = `${one}s`) {
  return `${number.toLocaleString()} ${number === 1 ? one : many}`;
}

/** The facts that are known, on one line. */
export function dotted(...facts) {
  return facts.filter(Boolean).join(" · ");
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function percent(share) {
  return `${Math.max(0, Math.min(100, share * 100))}%`;
}
