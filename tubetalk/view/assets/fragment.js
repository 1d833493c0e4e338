"use strict";

// The URL fragment: #t=SECONDS, optionally followed by &span=START-END.

const TIME_PATTERN = /^(?:(\d+):)?(\d+[.,]?\d*|[.,]\d+)\s*s?$/;

/** Parse "1.25", "1,25", "1.25s" or "2:01.25" as seconds. Return NaN for anything else. */
function parseSeconds(text) {
  const match = TIME_PATTERN.exec(text.trim());
  return match ? 60 * Number(match[1] ?? 0) + Number(match[2].replace(",", ".")) : NaN;
}

/** Return `{ seconds, span }`, each null if it is absent. Return null if `hash` is invalid. */
function parseFragment(hash) {
  const parameters = new URLSearchParams(hash.slice(1).toLowerCase());
  if ([...parameters.keys()].some(key => key !== "t" && key !== "span")) return null;
  const seconds = parameters.has("t") ? parseSeconds(parameters.get("t")) : null;
  const span = parameters.get("span")?.split("-").map(parseSeconds) ?? null;
  const isSpanValid = span === null || (span.length === 2 && span[0] < span[1]);
  return Number.isNaN(seconds) || !isSpanValid ? null : { seconds, span };
}

function formatFragment(seconds, span) {
  const formatSeconds = value => String(Number(value.toFixed(4)));
  return `#t=${formatSeconds(seconds)}` + (span ? `&span=${span.map(formatSeconds).join("-")}` : "");
}
