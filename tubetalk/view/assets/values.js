"use strict";

/** The table of values at the cursor, with one column per speaker. */
class ValueTable {
  #rows;

  constructor(table, scene) {
    const getLabel = (title, speakerIndex, frame) => {
      const tier = scene.tiers.find(item => item.title === title && item.speaker_index === speakerIndex);
      return tier?.intervals.find(([start, end]) => start <= frame && frame < end)?.[2];
    };
    const formatNumber = (value, decimals) => Number.isNaN(value) ? undefined : value.toFixed(decimals);
    const tierTitles = [...new Set(scene.tiers.map(tier => tier.title))];
    this.#rows = [
      { title: "time (s)", getText: (index, frame) => scene.speakers[index].times[frame].toFixed(3) },
      ...tierTitles.map(title => ({ title, getText: (index, frame) => getLabel(title, index, frame) })),
      ...scene.tracks.map(({ title, decimals }, trackIndex) => ({
        title,
        getText: (index, frame) => formatNumber(scene.speakers[index].tracks[trackIndex][frame], decimals),
      })),
    ];

    const appendHeader = (tableRow, scope, textContent) =>
      tableRow.appendChild(Object.assign(document.createElement("th"), { scope, textContent }));
    const headerRow = table.createTHead().insertRow();
    headerRow.insertCell();
    for (const { name, color } of scene.speakers) appendHeader(headerRow, "col", name).style.color = color;
    const body = table.createTBody();
    for (const row of this.#rows) {
      const tableRow = body.insertRow();
      appendHeader(tableRow, "row", row.title);
      row.cells = scene.speakers.map(() => tableRow.insertCell());
    }
  }

  update(frame) {
    for (const { cells, getText } of this.#rows) {
      cells.forEach((cell, index) => {
        const text = getText(index, frame) ?? "–";
        // Assigning equal text would still clear the user's text selection.
        if (cell.textContent !== text) cell.textContent = text;
      });
    }
  }

  /** Return the current values as one sentence, for a screen reader. */
  describe() {
    return this.#rows.map(({ title, cells }) => `${title} ${cells.map(cell => cell.textContent).join(" and ")}`).join(", ");
  }
}
