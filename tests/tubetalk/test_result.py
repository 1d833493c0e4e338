"""Editing, measuring and saving a result."""

import dataclasses

import numpy as np
import pytest
from parselmouth.praat import call

import trm
import tubetalk
from learner.audio.pitch import track_pitch


@pytest.fixture(scope="module")
def result(clips_directory):
    return tubetalk.load().invert(clips_directory / "00.wav")


@pytest.fixture(scope="module")
def two_segment_result(result):
    tracks = {name: np.tile(getattr(result, name), 2) for name in ("f0_hz", "is_speech", "fit")}
    tracks["sensors"] = np.tile(result.sensors, (2, 1))
    return dataclasses.replace(
        result, stretches=result.stretches * 2, cached_waveform=None, recording=None, **tracks
    )


def measure_median_pitch(result):
    pitch, is_voiced = track_pitch(result.synthesize())
    return np.median(pitch[is_voiced])


def test_shift_pitch_transposes_the_waveform(result):
    expected_pitch = measure_median_pitch(result) + 4
    assert measure_median_pitch(result.shift_pitch(4)) == pytest.approx(expected_pitch, abs=0.4)


def test_change_tempo_keeps_the_pitch(result):
    slowed = result.change_tempo(0.5)
    assert len(slowed.synthesize()) == 2 * len(result.synthesize())
    assert measure_median_pitch(slowed) == pytest.approx(measure_median_pitch(result), abs=0.4)


def test_shorter_tract_raises_the_formants_and_has_no_fit(result):
    shortened = result.edit(length=result["length"][0] / 1.2)
    assert np.nanmedian(shortened["F2"] / result["F2"]) == pytest.approx(1.2, abs=0.04)
    assert np.isnan(shortened.clip_fit)
    assert result.clip_fit > 0


def test_hold_fixes_the_velum_or_the_jaw(result):
    assert not result.hold("velum", 0)["velum_opening"].any()
    assert result["velum_opening"].any()
    assert result.hold("jaw")["jaw"].std() < 0.15 * result["jaw"].std()


def test_out_of_range_edit_is_named(result):
    with pytest.raises(trm.InputError, match="length is 90"):
        result.edit(length=90)
    with pytest.raises(trm.InputError, match="tempo factor is 0,"):
        result.change_tempo(0)


def test_each_segment_is_edited_and_saved_with_its_own_voice(two_segment_result, result, tmp_path):
    edited = two_segment_result.edit(length=np.repeat([12, 18], result.frame_count))
    assert list(edited.starts) == [0, result.frame_count / 80]
    edited.save(tmp_path / "a.trm")
    assert [trm.read(tmp_path / f"a.00{number}.trm")["length"] for number in (1, 2)] == [12, 18]
    edited.save(tmp_path / "a.csv")
    loaded = tubetalk.read(tmp_path / "a.csv")
    assert [utterance["length"] for utterance in loaded.stretches] == [12, 18]


def test_measure_summarizes_each_interval(result):
    inside, outside = result.measure([(0.2, 0.4, "ʃ"), (90.0, 91.0, "")])
    lips = result["lip_opening"][16:32]
    statistics = [inside[f"lip_opening_cm_{name}"] for name in ("mean", "min", "max", "mid")]
    assert statistics == pytest.approx([lips.mean(), lips.min(), lips.max(), lips[8]])
    assert inside["phone"] == "sh"
    assert np.isnan(outside["lip_opening_cm_mean"])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_table_round_trip(result, tmp_path, suffix):
    edited = result.change_tempo(1.3).shift_pitch(0.123456)
    edited.save(tmp_path / f"a{suffix}")
    loaded = tubetalk.read(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(loaded.synthesize(), edited.synthesize())
    assert loaded.to_dataframe().equals(edited.to_dataframe())
    with pytest.raises(trm.InputError, match="already exists"):
        result.save(tmp_path / f"a{suffix}")


def test_missing_column_is_named(result, tmp_path):
    result.to_dataframe().drop(columns="r5_cm").to_csv(tmp_path / "a.csv")
    with pytest.raises(trm.InputError, match="missing: r5_cm$"):
        tubetalk.read(tmp_path / "a.csv")


def test_missing_row_is_named(result, tmp_path):
    result.to_dataframe().drop(index=5).to_csv(tmp_path / "a.csv")
    with pytest.raises(trm.InputError, match="row 7: time_s must rise by 0.0125"):
        tubetalk.read(tmp_path / "a.csv")


def test_praat_opens_the_collection(result, tmp_path):
    result.save(tmp_path / "a.Collection")
    objects = {
        f"{praat_object.class_name} {praat_object.name}": praat_object
        for praat_object in call("Read from file", str(tmp_path / "a.Collection"))
    }
    lips = objects["Sound lip_opening_cm"]
    np.testing.assert_allclose(lips.values[0], result["lip_opening"], atol=1e-4)
    np.testing.assert_allclose(lips.xs(), result.times, atol=1e-9)
    frame_index = np.flatnonzero(result["voiced"])[5]
    f0 = call(objects["PitchTier f0"], "Get value at time", result.times[frame_index])
    assert f0 == pytest.approx(result["f0"][frame_index], abs=0.01)
    textgrid = objects["TextGrid speech"]
    assert call(textgrid, "Count intervals where", 1, "is equal to", "speech") >= 1
