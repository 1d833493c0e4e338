"use strict";

// Decoders for the arrays, images and audio that tubetalk/view/encoding.py writes.

const DELTA_OFFSET = 128;
const MISSING_VALUE = -32768;

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

/** Return one Float32Array per column, with NaN for a missing value. */
async function decodeColumns({ content, row_count: rowCount, steps }) {
  const stream = new Blob([decodeBase64(content)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const highByteOffset = bytes.length / 2;
  return steps.map((step, columnIndex) => {
    const column = new Float32Array(rowCount);
    let value = 0;
    for (let row = 0; row < rowCount; row++) {
      const index = columnIndex * rowCount + row;
      const delta = bytes[index] + 256 * bytes[highByteOffset + index] - DELTA_OFFSET;
      value = (value + delta) << 16 >> 16; // wraps around as an int16
      column[row] = value === MISSING_VALUE ? NaN : value * step;
    }
    return column;
  });
}

function decodeImage(content) {
  return createImageBitmap(new Blob([decodeBase64(content)]));
}

/** Return the samples as a Float32Array at `sampleRate` Hz, without an MP3's delay and padding. */
async function decodeAudio({ content, pulse_offset: pulseOffset, sample_count: sampleCount }, sampleRate) {
  const context = new OfflineAudioContext(1, 1, sampleRate);
  const samples = (await context.decodeAudioData(decodeBase64(content).buffer)).getChannelData(0);
  if (!pulseOffset) return samples;
  const start = samples.indexOf(Math.max(...samples.subarray(0, pulseOffset))) + pulseOffset;
  return samples.subarray(start, start + sampleCount);
}
