"use strict";

// The URL fragment: #t=SECONDS, optionally followed by &span=START-END and &view=START-END.

const TIME_PATTERN = /^(?:(\d+):)?(\d+[.,]?\d*|[.,]\d+)\s*s?$/;

/** Parse "1.25", "1,25", "1.25s" or "2:01.25" as seconds. Return NaN for anything else. */
function parseSeconds(text) {
  const match = TIME_PATTERN.exec(text.trim());
  return match ? 60 * Number(match[1] ?? 0) + Number(match[2].replace(",", ".")) : NaN;
}

/** Return `{ seconds, span, view }`, each null if it is absent. Return null if `hash` is invalid. */
function parseFragment(hash) {
  const parameters = new URLSearchParams(hash.slice(1).toLowerCase());
  if ([...parameters.keys()].some(key => !["t", "span", "view"].includes(key))) return null;
  const seconds = parameters.has("t") ? parseSeconds(parameters.get("t")) : null;
  const [span, view] = ["span", "view"].map(key => parameters.get(key)?.split("-").map(parseSeconds) ?? null);
  const isValid = range => range === null || (range.length === 2 && range[0] < range[1]);
  return Number.isNaN(seconds) || !isValid(span) || !isValid(view) ? null : { seconds, span, view };
}

function formatFragment(seconds, span, view) {
  const formatSeconds = value => String(Number(value.toFixed(4)));
  const formatRange = (key, range) => range ? `&${key}=${range.map(formatSeconds).join("-")}` : "";
  return `#t=${formatSeconds(seconds)}${formatRange("span", span)}${formatRange("view", view)}`;
}
