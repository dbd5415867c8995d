"""One camera's stream, on roads that the tiny model reads exactly."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support import road
from support.frames import scene
from support.tiny_model import DIRT_RGB, HORIZON_RGB, PERSON_RGB, VEHICLE_RGB
from uq_perception import Camera, Estimator, PerceptionError
from uq_perception.core.frame import NS_PER_S, Frame
from uq_perception.core.view import Bonnet
from uq_perception.geometry.camera import mount_of, mounted
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.rectify import Lens, rectification
from uq_perception.inference.backends.runner import Job
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import graph_inputs, network_mount
from uq_perception.model.manifest import write_manifest
from uq_perception.pipeline.stream import OBJECTS, CameraStream
from uq_perception.planning.clouds import Clouds
from uq_perception.system.stopwatch import Stopwatch

PINHOLE = Camera(**road.INTRINSICS)
LENS = Lens(PINHOLE, PINHOLE)
LEVEL = road.camera()
OWN_VIEW_RAD = [(0.71, 0.26, 0.71, 0.26)]


@pytest.fixture(scope="module")
def model(tiny_model):
    return LoadedModel(ModelFolder(tiny_model), "cpu")


@pytest.fixture
def changed_model(tiny_model, tmp_path):
    """Makes the tiny model, calibrated on the road's camera, with other manifest fields."""

    def make(**fields):
        folder = ModelFolder(shutil.copytree(tiny_model, tmp_path / "m", dirs_exist_ok=True))
        calibration = dict(folder.manifest.calibration) | {"views_rad": OWN_VIEW_RAD}
        calibration |= {"unknown_height_sigma": 0.1, "unknown_pitch_sigma": 0.05}
        manifest = folder.manifest.changed(calibration=calibration, **fields)
        write_manifest(manifest, folder.path / "manifest.json")
        return LoadedModel(ModelFolder(folder.path), "cpu")

    return make


def process(model, rgb, camera, lens=LENS, **options):
    return CameraStream(model).process(Frame(rgb, lens, mount_of(camera)), **options)


def error_of(result, true_camera):
    truth_m = road.road_depth_m(true_camera)
    near = (truth_m > 4 * true_camera.height_m) & (truth_m < 8 * true_camera.height_m)
    return np.median(result.prediction.depth[near] / truth_m[near])


@pytest.mark.parametrize("mount", [(1.65, 0, 0), (0.5, 0, 0), (1.8, 5, 0), (1.2, -4, 0)])
def test_a_given_mount_gives_the_true_road_and_an_empty_lane(model, mount):
    camera = road.camera(*mount)
    result = process(model, road.road_frame(camera), camera)
    assert result.prediction.trusted
    assert error_of(result, camera) == pytest.approx(1, abs=0.01)
    assert len(Clouds(result).free_space()) > 500
    assert not (Clouds(result).obstacles()["z"] < 6 * camera.height_m).any()


def test_the_network_is_told_the_horizon_and_shown_an_upright_frame(model, monkeypatch):
    seen, run = [], type(model.runner).__call__
    monkeypatch.setattr(
        type(model.runner), "__call__", lambda *a: seen.append(a[1][0].inputs) or run(*a)
    )
    pitched = road.camera(pitch_deg=5)
    process(model, road.road_frame(pitched), pitched)
    assert seen[0]["camera"][0, 1] == pytest.approx(97.5 - 374 * np.tan(np.radians(5)))
    upside_down = road.camera(roll_deg=180)
    result = process(model, road.road_frame(LEVEL)[::-1, ::-1], upside_down)
    np.testing.assert_array_equal(seen[1]["image"][0], road.road_frame(LEVEL))
    assert result.prediction.trusted
    assert error_of(result, upside_down) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("error", [0.84, 0.9, 1.1, 1.2])
@pytest.mark.parametrize("pitch_deg", [0, None])
def test_the_known_height_corrects_the_scale(model, error, pitch_deg):
    rgb = road.road_frame(LEVEL, error, box=(9, 0.5))
    result = process(model, rgb, replace(LEVEL, pitch_deg=pitch_deg))
    assert result.prediction.trusted
    # The plate and the wall make the fit less sure, so a part of the error is left, and admitted.
    assert abs(error_of(result, LEVEL) - 1) < min(0.055, result.scale.sigma)
    np.testing.assert_allclose(
        np.nanmax(result.prediction.uncertainty / result.prediction.depth),
        np.hypot(0.17, result.scale.sigma),
        1e-3,
    )
    obstacles, free = Clouds(result).obstacles(), Clouds(result).free_space()
    near = obstacles[obstacles["z"] < 9]
    assert len(near) > 50
    assert np.abs(near["x"]).max() < 1.2
    assert len(free) > 500
    assert free["z"][np.abs(free["x"]) < 0.5].max() < 9


def test_the_scale_does_not_depend_on_what_is_asked_for(model):
    rgb = road.road_frame(LEVEL, 1.1)
    scales = {
        process(model, rgb, LEVEL, **options).scale.log_scale
        for options in ({}, {"names": ["sky"]}, {"size": (64, 20)})
    }
    assert len(scales) == 1


@pytest.mark.parametrize(
    ("true", "told", "error", "cause"),
    [
        (LEVEL, LEVEL, 1.6, "m below the camera, not 1.65"),
        (road.camera(pitch_deg=-3), road.camera(pitch_deg=-3), 0.6, "m below the camera"),
        (road.camera(pitch_deg=6), PINHOLE, 1, "a pitch of 6 "),
        (LEVEL, road.camera(pitch_deg=-6), 1, "not -6"),
        (road.camera(roll_deg=12), PINHOLE, 1, "a roll of 12 "),
    ],
)
def test_a_road_that_contradicts_the_mount_is_a_fault(model, true, told, error, cause):
    result = process(model, road.painted(road.road_depth_m(true), told, error), told)
    assert cause in result.prediction.faults["mount mismatch"]
    assert result.prediction.unfamiliar == (told != PINHOLE)
    assert not result.prediction.trusted
    assert len(Clouds(result).free_space()) == 0


def test_sky_under_the_horizon_is_a_fault(model):
    rgb = road.road_frame(LEVEL)
    rgb[:60, :, 2] = 255
    assert process(model, rgb, LEVEL).prediction.trusted
    faults = process(model, rgb[::-1, ::-1], PINHOLE).prediction.faults
    assert "sky where the road should be" in faults["mount mismatch"]


def test_a_scene_with_no_road_is_neither_rescaled_nor_a_fault(model):
    results = [process(model, scene(seed, *road.SIZE), LEVEL) for seed in range(30)]
    assert {(result.scale.log_scale, result.trusted) for result in results} == {(0, True)}


def test_a_rectifying_rotation_turns_the_mount_and_the_clouds(model):
    turn = Rotation.from_euler("x", 2, degrees=True).as_matrix()
    lens = Lens(PINHOLE, PINHOLE, tuple(turn.ravel()))
    back = rectification(Lens(PINHOLE, PINHOLE, tuple(turn.T.ravel())), road.SIZE, road.SIZE)
    result = process(model, back(road.road_frame(road.camera(pitch_deg=2))), LEVEL, lens)
    assert result.camera.pitch_deg == pytest.approx(2)
    points = Clouds(result).points()
    assert np.median(points["y"][points["z"] < 15]) == pytest.approx(1.65, abs=0.03)
    assert not (Clouds(result).obstacles()["z"] < 10).any()


def test_the_intervals_pay_for_a_strange_camera_and_for_what_is_unknown_of_it(changed_model):
    model = changed_model()
    zoomed = replace(PINHOLE, fx=500, fy=500)

    def extra(camera, *mount):
        result = process(
            model, scene(0, *road.SIZE), mounted(camera, Mount(*mount)), Lens(camera, camera)
        )
        spread = result.prediction.uncertainty[0, 0] / result.prediction.depth[0, 0]
        return round(float(abs(spread**2 - 0.15**2) ** 0.5), 3), result.calibrated

    assert extra(PINHOLE, 1.65, 0) == (0.03, False)  # a mount like the model's is no check
    assert extra(PINHOLE) == (0.112, False)
    assert extra(PINHOLE, 0.8, 0) == extra(PINHOLE, 1.65, 5) == (0.085, False)
    assert extra(zoomed, 1.65, 0) == (0.085, False)
    assert extra(zoomed, 1.65) == (0.099, False)
    assert extra(zoomed) == (0.137, False)


def test_a_fitted_model_keeps_its_scale_and_is_levelled_only_as_in_fitting(changed_model):
    pitched = road.camera(pitch_deg=5)
    rgb = road.painted(road.road_depth_m(pitched), LEVEL, 1.1)
    unlevelled = changed_model(depth_scale=1.0)
    assert network_mount(unlevelled.manifest, Mount(1.65, 5, 3)) == Mount(1.65)
    for told in (PINHOLE, pitched):
        result = process(unlevelled, rgb, told)
        assert (result.prediction.trusted, result.calibrated) == (True, True)
        assert error_of(result, pitched) == pytest.approx(1.1, abs=0.01)
        assert len(Clouds(result).free_space()) > 500
    levelled = changed_model(depth_scale=1.0, mount=Mount(1.65, 5))
    assert network_mount(levelled.manifest, Mount()) == Mount(1.65, 5)
    assert process(levelled, rgb, PINHOLE).calibrated
    assert not process(levelled, rgb, road.camera(0.9, 5)).calibrated


@pytest.mark.parametrize("colour", [0, 128, 255, (0, 135, 0)])
@pytest.mark.parametrize(
    ("part", "side"), [(np.s_[98:], "bottom"), (np.s_[140:], "bottom"), (np.s_[:, 322:], "right")]
)
def test_a_frame_that_is_largely_blank_is_not_trusted(model, colour, part, side):
    rgb = road.road_frame(LEVEL)
    rgb[part] = colour
    noisy = (rgb + np.random.default_rng(0).normal(0, 1.5, rgb.shape)).clip(0, 255).astype("u1")
    for frame in (rgb, noisy):
        result = process(model, frame, LEVEL)
        assert f"the {side} " in result.prediction.faults["blinded"]
        assert len(Clouds(result).free_space()) == 0


def test_a_thin_black_strip_gets_no_answer_and_may_be_a_wall(model):
    rgb = road.road_frame(LEVEL)
    rgb[176:] = 0
    result = process(model, rgb, LEVEL)
    assert "may be a wall" in result.prediction.faults["blinded"]
    assert len(Clouds(result).free_space()) == 0
    assert np.isnan(result.maps.depth[176:]).all()
    assert np.isfinite(result.maps.depth[150:165]).all()


@pytest.mark.parametrize("bars", [(np.s_[:20], np.s_[176:]), (np.s_[:, :50], np.s_[:, -50:])])
def test_a_letterbox_or_a_pillarbox_is_no_wall(model, bars):
    rgb = road.road_frame(LEVEL)
    for bar in bars:
        rgb[bar] = 0
    result = process(model, rgb, LEVEL)
    assert result.trusted
    assert all(np.isnan(result.maps.depth[bar]).all() for bar in bars)
    assert len(Clouds(result).free_space()) > 500


@pytest.mark.parametrize("size", [(8192, 8), (8, 8), (900, 100)])
def test_a_sliver_of_a_picture_is_not_trusted(model, size):
    camera = Camera(size[0] / 2, size[0] / 2, size[0] / 2, size[1] / 2)
    rgb = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    result = process(model, rgb, mounted(camera, Mount(1.65, 0)), Lens(camera, camera))
    assert "shows too little" in result.prediction.faults["unfamiliar"]


def test_with_no_source_of_scale_the_maps_come_but_no_trust(model, changed_model):
    rgb = road.road_frame(LEVEL)
    result = process(model, rgb, PINHOLE)
    assert list(result.prediction.faults) == ["scale unknown"]
    assert result.scale_values["scale_source"] == "none"
    assert error_of(result, LEVEL) == pytest.approx(1, abs=0.01)
    assert process(model, rgb, LEVEL).scale_values["scale_source"] == "height"
    assert process(changed_model(depth_scale=1.0), rgb, PINHOLE).scale.source.value == "fit"


def test_a_thin_plain_strip_is_a_fault_if_painted_and_a_surface_if_noisy(model):
    rgb = road.road_frame(LEVEL)
    rgb[160:] = 115
    assert "the bottom " in process(model, rgb, LEVEL).prediction.faults["blinded"]
    noisy = (rgb + np.random.default_rng(0).normal(0, 1.5, rgb.shape)).clip(0, 255).astype("u1")
    assert np.isfinite(process(model, noisy, LEVEL).prediction.depth[160:]).all()


def test_a_version_1_folder_gives_the_same_depth_and_free_space_but_no_classes(
    model, tiny_model_v1
):
    old_model = LoadedModel(ModelFolder(tiny_model_v1), "cpu")
    old, new = (process(one, road.road_frame(LEVEL), LEVEL) for one in (old_model, model))
    assert old.prediction.classes is old.prediction.class_confidence is None
    np.testing.assert_array_equal(old.prediction.depth, new.prediction.depth)
    np.testing.assert_array_equal(Clouds(old).free_space()["z"], Clouds(new).free_space()["z"])


def test_a_vehicle_and_a_person_are_classed_and_become_objects(model):
    rgb = road.road_frame(LEVEL)
    rgb[98:147, 140:210] = VEHICLE_RGB
    rgb[91:147, 420:441] = PERSON_RGB
    result = process(model, rgb, LEVEL, names=("classes", OBJECTS))
    assert result.prediction.classes[120, [175, 430, 322]].tolist() == [3, 4, 1]
    assert sorted(one.kind for one in result.tracks) == [3, 4]


def test_an_absurd_focal_length_is_not_trusted(model):
    long = replace(LENS.source, fx=9000, fy=9000)
    result = process(model, road.road_frame(LEVEL), LEVEL, Lens(long, long))
    assert not result.trusted
    assert "a focal length of 9000" in result.prediction.faults["unfamiliar"]


def test_dirt_on_the_lens_blinds_the_camera_unless_it_is_masked(model):
    rgb = road.road_frame(LEVEL)
    rgb[147:, :322] = DIRT_RGB
    result = process(model, rgb, LEVEL)
    assert "dirt seems to cover 12%" in result.prediction.faults["blinded"]
    mask = 255 * (rgb == DIRT_RGB).all(axis=2).astype(np.uint8)
    assert (
        CameraStream(model, bonnet=Bonnet(mask)).process(Frame(rgb, LENS, mount_of(LEVEL))).trusted
    )


def test_a_horizon_that_contradicts_the_pitch_is_a_fault(model):
    rgb = road.road_frame(LEVEL)
    rgb[:21] = HORIZON_RGB
    faults = process(model, rgb, LEVEL).prediction.faults
    assert "the horizon shows a pitch of -10 degrees, not 0" in faults["mount mismatch"]


def test_two_causes_of_one_fault_are_both_reported(model):
    rgb = road.road_frame(LEVEL)
    rgb[:70, :, 2] = 255
    prediction = process(model, rgb[::-1, ::-1], PINHOLE).prediction
    assert prediction.unfamiliar
    assert "upside down" in prediction.faults["mount mismatch"]
    assert "sky where the road should be" in prediction.faults["mount mismatch"]


def test_a_bonnet_that_the_driver_paints_black_is_no_fault(model):
    rgb, mask = road.road_frame(LEVEL), np.zeros(road.SIZE[::-1], np.uint8)
    rgb[140:], mask[140:] = 0, 255
    result = CameraStream(model, bonnet=Bonnet(mask)).process(Frame(rgb, LENS, mount_of(LEVEL)))
    assert result.prediction.trusted


def faults_over_time(model, seeds, stamps_s=None, **changes):
    stream, kinds = CameraStream(model), []
    for number, seed in enumerate(seeds):
        now_ns = (100 + number) * NS_PER_S // 4
        stamp_ns = now_ns if stamps_s is None else round(stamps_s[number] * NS_PER_S)
        own = {name: values[number] for name, values in changes.items()}
        frame = Frame(
            scene(seed, *road.SIZE),
            LENS,
            Mount(1.65),
            stamp_ns=stamp_ns,
            **{"received_ns": now_ns} | own,
        )
        kinds.append(" ".join(stream.process(frame, ()).prediction.faults))
    return kinds


@pytest.mark.parametrize("buffers", [1, 2, 4])
def test_a_driver_that_cycles_old_buffers_is_frozen_until_a_new_picture_comes(model, buffers):
    kinds = faults_over_time(model, [*(n % buffers for n in range(buffers + 8)), 99])
    assert kinds == [""] * (buffers + 6) + ["frozen"] * 2 + [""]


def test_stamps_are_held_against_the_clock(model):
    kinds = faults_over_time(model, range(4), stamps_s=[25, -5, 3625, 25.5])
    assert kinds == ["", "stale", "wrong clock", ""]
    frame = Frame(scene(0, *road.SIZE), LENS, stamp_ns=99 * NS_PER_S, received_ns=0)
    assert "/clock" in CameraStream(model).process(frame).prediction.faults["wrong clock"]


def test_another_cameras_frame_is_named(model):
    kinds = faults_over_time(model, range(4), frame_id=["front", "rear", "front", "rear"])
    assert kinds == ["", "mixed cameras"] * 2


def test_a_first_frame_with_no_id_or_a_stray_one_does_not_disown_the_camera(model):
    assert faults_over_time(model, range(4), frame_id=["", *["front"] * 3]) == [""] * 4
    kinds = faults_over_time(model, range(9), frame_id=["stray", *["front"] * 8])
    assert kinds == ["", *["mixed cameras"] * 6, "", ""]


def test_a_bag_that_loops_starts_afresh(model):
    loops_ns = [(100 + n % 3) * NS_PER_S for n in range(9)]
    kinds = faults_over_time(model, [0, 1, 2] * 3, [100, 101, 102] * 3, received_ns=loops_ns)
    assert kinds == [""] * 9


@pytest.mark.parametrize(
    ("grey", "cause"), [(255, "100% white"), (1, "no white; paint the vehicle with 255")]
)
def test_a_bonnet_mask_that_cannot_be_meant_is_refused(grey, cause):
    with pytest.raises(PerceptionError, match=cause):
        Bonnet(np.full((96, 320), grey, np.uint8))


@pytest.mark.parametrize("backend", ["cpu", "tensorrt"])
def test_a_new_head_needs_no_change_to_a_backend(request, tiny_model, tmp_path, backend):
    import onnx

    from uq_perception.model.folder import seal

    folder = shutil.copytree(tiny_model, tmp_path / "model")
    graph = onnx.load(folder / "model.onnx")
    graph.graph.output.append(onnx.helper.make_tensor_value_info("blocks", 1, [1, 3, "h", "w"]))
    for name in ("model.onnx", "model_mixed.onnx"):
        onnx.save(graph, folder / name)
    manifest = ModelFolder(folder).manifest
    seal(folder, manifest.changed(outputs=[*manifest.outputs, "blocks"]))
    if backend == "tensorrt":
        request.getfixturevalue("device")
    rgb = np.full((196, 644, 3), (51, 102, 153), np.uint8)
    job = Job(graph_inputs(manifest, rgb, PINHOLE), frozenset(["blocks"]), Stopwatch())
    blocks = LoadedModel(ModelFolder(folder), backend).scheduler.run(job)["blocks"]
    np.testing.assert_allclose(blocks.mean(axis=(0, 2, 3)), [0.2, 0.4, 0.6], 1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"focal_px": -1}, "focal_px"),
        ({"novelty_threshold": float("nan")}, "novelty_threshold"),
        ({"outputs": ["log_depth"]}, "log_scale is missing"),
        ({"colour": "red"}, "colour"),
        ({"mount": {"height_m": 165}}, "height_m must be from"),
    ],
)
def test_a_bad_manifest_value_is_named(tiny_model, tmp_path, change, cause):
    path = shutil.copytree(tiny_model, tmp_path / "model") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PerceptionError, match=f"not a valid manifest: .*{cause}"):
        Estimator(path.parent)
