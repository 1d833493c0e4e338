"use strict";

/** The table of values at the cursor, with one column per speaker. */
class ValueTable {
  #rows;

  constructor(table, scene) {
    const getLabel = (title, speakerIndex, frame) => {
      const tiers = scene.tiers.filter(tier => tier.title === title && tier.speaker_index === speakerIndex);
      const labels = tiers.flatMap(tier => {
        const index = findIntervalIndex(tier, frame);
        return index < 0 ? [] : [formatLabel(tier, index)];
      });
      return labels.join(", ") || undefined;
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

    const appendHeader = (tableRow, scope, content) => {
      const header = tableRow.appendChild(Object.assign(document.createElement("th"), { scope }));
      header.append(content);
      return header;
    };
    const headerRow = table.createTHead().insertRow();
    headerRow.insertCell();
    scene.speakers.forEach(({ color }, index) => {
      appendHeader(headerRow, "col", createNameElement(scene, index)).style.color = color;
    });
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
        if (cell.textContent !== text) cell.textContent = cell.title = text;
      });
    }
  }

  /** Return the current values as one sentence, for a screen reader. */
  describe() {
    return this.#rows.map(({ title, cells }) => `${title} ${cells.map(cell => cell.textContent).join(" and ")}`).join(", ");
  }
}
