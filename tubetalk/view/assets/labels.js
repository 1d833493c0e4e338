"use strict";

// Lookups in the tiers, and the text that describes intervals and speakers. A span is [start, end].

const MIN_ELIDED_PREFIX_LENGTH = 4; // a shorter prefix takes no more room than an ellipsis

/** Return the index of the interval of `tier` that contains `frame`, or -1. */
function findIntervalIndex(tier, frame) {
  return tier.intervals.findIndex(([start, end]) => start <= frame && frame < end);
}

function isSameSpan(first, second) {
  return first[0] === second[0] && first[1] === second[1];
}

/** Convert `span` from the scene's frames to seconds in one speaker's own recording. */
function getSpanSeconds(scene, speakerIndex, span) {
  // The alignment cannot be inverted exactly, so an interval's own times take precedence.
  for (const tier of scene.tiers.filter(item => item.speaker_index === speakerIndex)) {
    const index = tier.intervals.findIndex(interval => isSameSpan(interval, span));
    if (index >= 0) return tier.spans_seconds[index];
  }
  const { times } = scene.speakers[speakerIndex];
  return span.map(frame => {
    const index = Math.floor(frame);
    return times[index] + (frame - index) * (times[Math.ceil(frame)] - times[index]);
  });
}

/**
 * Return the interval of `tiers` that follows (`direction` 1) or precedes (-1) `span`, if there is one.
 * Unless `span` is itself one of them, an interval with the same start follows it.
 */
function findAdjacentInterval(tiers, span, direction) {
  const intervals = tiers.flatMap(tier => tier.intervals).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  const isSelected = interval => isSameSpan(interval, span);
  if (intervals.some(isSelected)) {
    return intervals[direction > 0 ? intervals.findLastIndex(isSelected) + 1 : intervals.findIndex(isSelected) - 1];
  }
  return direction > 0 ? intervals.find(([start]) => start >= span[0]) : intervals.findLast(([start]) => start < span[0]);
}

function formatSpan([start, end]) {
  return `${start.toFixed(3)} to ${end.toFixed(3)} s (${Math.round(1000 * (end - start))} ms)`;
}

/** Return the label of an interval, preceded by its talker if the recording has several. */
function formatLabel(tier, index) {
  return (tier.talker && `${tier.talker}: `) + tier.intervals[index][2];
}

/** Return a speaker's name as an element that, when it is too narrow, first elides the prefix that all names share. */
function createNameElement(scene, speakerIndex) {
  const names = scene.speakers.map(speaker => [...speaker.name]), characters = names[speakerIndex];
  let sharedLength = 0;
  while (sharedLength < characters.length && names.every(name => name[sharedLength] === characters[sharedLength])) sharedLength++;
  const prefixLength = sharedLength >= MIN_ELIDED_PREFIX_LENGTH ? sharedLength : 0;
  const element = Object.assign(document.createElement("span"), { className: "name", title: characters.join("") });
  for (const part of [characters.slice(0, prefixLength), characters.slice(prefixLength)]) {
    element.append(Object.assign(document.createElement("span"), { textContent: part.join("") }));
  }
  return element;
}
