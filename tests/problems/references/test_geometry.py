"""The references of geometry and robotics, against independent computations."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation, Slerp
from scipy.special import expit, softmax
from scipy.stats import binned_statistic_dd
from support.references import linear, normal, problem, reference


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def drawn(path):
    return [x.double() if x.is_floating_point() else x for x in problem(path)["get_inputs"]()]


def mlp(layers, vector):
    for layer in layers:
        if isinstance(layer, torch.nn.Linear):
            vector = np.maximum(linear(layer, vector), 0)
    return vector


def test_farthest_point_sampling_matches_a_search_of_the_distance_matrix():
    points = normal(3, 40, 3)
    actual = reference("level1/farthest_point_sampling.py", 9)(points)
    for cloud, picks in zip(points.numpy(), actual, strict=True):
        expected = [0]
        while len(expected) < 9:
            expected.append(cdist(cloud, cloud[expected]).min(1).argmax())
        assert_array_equal(picks, expected)


def test_the_sampling_check_accepts_either_side_of_a_near_tie_only():
    check = problem("level1/farthest_point_sampling.py")["check"]
    line = torch.tensor([[[x, 0, 0] for x in (0, 1, -1.000001, 0.999, 0.5)]])
    expected = [torch.tensor([[0, 2, 1, 4]])]
    assert check([line], expected, expected) is None
    assert check([line], expected, [torch.tensor([[0, 1, 2, 4]])]) is None
    for wrong in ([0, 3, 2, 4], [0, 2, 1, 1], [1, 2, 0, 4], [0, 2, 1, 5], [0, 2, 1, -1], [0, 2, 1, 3]):
        assert check([line], expected, [torch.tensor([wrong])])


@pytest.mark.parametrize("scale", [0.01, 1, 10])
def test_the_sampling_check_rejects_other_algorithms(scale):
    path = "level1/farthest_point_sampling.py"
    model, check, points = reference(path, 16), problem(path)["check"], scale * torch.randn(4, 200, 3)
    right = model(points)
    assert check([points], [right], [model(points.double())]) is None
    by_distance_from_first = (points - points[:, :1]).norm(dim=-1).topk(15).indices
    for wrong in (
        torch.zeros_like(right),
        torch.arange(16).expand(4, -1),
        right.sort().values,
        right.roll(1, 0),
        torch.cat([right[:, :1], by_distance_from_first], 1),
    ):
        assert check([points], [right], [wrong])


def test_ball_query_matches_a_k_d_tree():
    points, centres = normal(2, 60, 3), normal(2, 15, 3)
    actual = reference("level1/ball_query.py", 0.9, 5)(points, centres)
    assert set((actual >= 0).sum(-1).flatten().tolist()) >= {0, 2, 5}
    for b, c in np.ndindex(2, 15):
        found = sorted(KDTree(points[b]).query_ball_point(centres[b, c], 0.9))
        assert_array_equal(actual[b, c], (found + [-1] * 5)[:5])


def test_the_ball_check_accepts_either_answer_on_the_sphere_only():
    ball = problem("level1/ball_query.py")
    points = ball["radius"]() * torch.tensor([[[x, 0, 0] for x in (0.5, 1, 1.01, 0.99, 0.1)]])

    def verdict(indices):
        return ball["check"]([points, torch.zeros(1, 1, 3)], None, [torch.tensor([[indices]]).int()])

    for right in ([0, 1, 3], [0, 3, 4], [0, 3, 4, -1], [0, 1, 3, 4]):
        assert verdict(right) is None
    for wrong in ([0, 2, 3], [0, 1, 4], [0, 3, -1], [3, 0, 4], [0, 3, 3], [0, -1, 3], [0, 3, 5], [0, 3, -2]):
        assert verdict(wrong)


def test_the_ball_check_rejects_other_algorithms():
    ball = problem("level1/ball_query.py")
    inputs, (radius, k) = ball["get_inputs"](), ball["get_init_inputs"]()
    model = ball["Model"](radius, k)
    right = model(*inputs)
    assert ball["check"](inputs, [right], [right]) is None
    for wrong in (
        torch.zeros_like(right),
        torch.full_like(right, -1),
        model(*ball["get_inputs"]()),
        ball["Model"](radius**0.5, k)(*inputs),
        ball["Model"](0.98 * radius, k)(*inputs),
        torch.cdist(inputs[1], inputs[0]).topk(k, largest=False).indices.sort().values.int(),
    ):
        assert ball["check"](inputs, [right], [wrong])


def test_voxel_pooling_matches_binned_means():
    points, features = 0.7 * normal(2, 150, 3), normal(2, 150, 2)
    actual = reference("level1/voxel_mean_pooling.py", 4)(points, features)
    for b, c in np.ndindex(2, 2):
        binned = binned_statistic_dd(
            points[b].numpy(), features[b, :, c].numpy(), bins=4, range=[(-1, 1)] * 3
        )
        assert_allclose(actual[b, ..., c], np.nan_to_num(binned.statistic))


def test_chamfer_distance_matches_k_d_trees():
    predicted, target = normal(2, 13, 3), normal(2, 9, 3)
    there, back = reference("level1/chamfer_distance.py")(predicted, target)
    for b in range(2):
        assert_allclose(there[b], KDTree(target[b]).query(predicted[b])[0])
        assert_allclose(back[b], KDTree(predicted[b]).query(target[b])[0])


def test_slerp_matches_scipy_even_where_the_ends_meet():
    start, end = torch.nn.functional.normalize(normal(2, 1, 12, 4), dim=-1)
    end[0, 0], end[0, 1] = start[0, 0], -start[0, 1]
    fraction = torch.rand(1, 12).double()
    actual = reference("level1/quaternion_slerp.py")(start, end, fraction)
    for a, b, t, blend in zip(*(x[0].numpy() for x in (start, end, fraction, actual)), strict=True):
        expected = Slerp([0, 1], Rotation.from_quat([a, b]))(t).as_quat()
        assert_allclose(blend, expected * np.sign(expected @ a))


def test_forward_kinematics_matches_a_chain_of_scipy_rotations():
    model, angles = reference("level2/forward_kinematics.py", 4), 2 * normal(3, 4)
    origins, last = model(angles)
    for b in range(3):
        frame, origin = Rotation.identity(), np.zeros(3)
        for j in range(4):
            frame = frame * Rotation.from_euler("z", angles[b, j].item())
            origin = origin + frame.apply([model.length[j].item(), 0, model.offset[j].item()])
            frame = frame * Rotation.from_euler("x", model.twist[j].item())
            assert_allclose(origins[b, j], origin)
        assert_allclose(last[b], frame.as_matrix())


def test_pose_transform_keeps_each_point_at_its_place_in_the_world():
    inputs = drawn("level2/relative_pose_transform.py")
    moved = reference("level2/relative_pose_transform.py")(*inputs)
    for after, before, q, p, target_q, target_p in zip(*(x.numpy() for x in (moved, *inputs)), strict=True):
        world = Rotation.from_quat(q).apply(before) + p
        assert_allclose(Rotation.from_quat(target_q).apply(after) + target_p, world, atol=1e-5)


def test_camera_projection_matches_the_lens_model_in_complex_numbers():
    inputs = drawn("level2/distorted_camera_projection.py")
    inputs[0] *= 2  # some behind the cameras, and some out of view
    image, depth = reference("level2/distorted_camera_projection.py")(*inputs)
    points, *cameras = (x.numpy() for x in inputs)
    for c, (rotation, shift, (fx, fy, cx, cy), (k1, k2, p1, p2)) in enumerate(zip(*cameras, strict=True)):
        local = rotation @ points.T + shift[:, None]
        z = [1, 1j] @ np.clip(local[:2] / np.maximum(local[2], 0.5), -1, 1)
        p, r = p2 + 1j * p1, abs(z)
        bent = z * (1 + k1 * r**2 + k2 * r**4) + 2 * p * r**2 + p.conjugate() * z**2
        assert_allclose(image[c].T, [fx * bent.real + cx, fy * bent.imag + cy])
        assert_allclose(depth[c], local[2])


def test_skinning_mixes_the_places_where_each_bone_would_put_a_vertex():
    inputs = drawn("level2/linear_blend_skinning.py")
    posed = reference("level2/linear_blend_skinning.py")(*inputs)
    rest, transforms, bones, weights = (x.numpy() for x in inputs)
    for b, v in np.ndindex(rest.shape[:2]):
        places = [transforms[b, bone] @ [*rest[b, v], 1] for bone in bones[v]]
        assert_allclose(posed[b, v], weights[v] @ places)


def test_volume_rendering_matches_painting_from_back_to_front():
    inputs = [x[:6] for x in drawn("level2/radiance_volume_rendering.py")]
    actual = torch.column_stack(reference("level2/radiance_volume_rendering.py")(*inputs))
    for ray, (density, colour, edges) in enumerate(zip(*(x.numpy() for x in inputs), strict=True)):
        pixel = np.zeros(5)
        for s in reversed(range(len(density))):
            through = expit(-density[s]) ** (edges[s + 1] - edges[s])
            pixel = through * pixel + (1 - through) * np.r_[expit(colour[s]), edges[s : s + 2].mean(), 1]
        assert_allclose(actual[ray], pixel)


def test_splat_projection_carries_the_covariance_through_a_numerical_jacobian():
    means, scales, orientations = 0.5 * normal(8, 3) + torch.tensor([0, 0, 4]), normal(8, 3), normal(8, 4)
    centres, covariances, radii = reference("level2/gaussian_splat_projection.py")(
        means, scales, orientations
    )

    def project(point):
        return 4 * point[:2] / point[2]

    for i, mean in enumerate(means.numpy()):
        rotation = Rotation.from_quat(orientations[i].numpy()).as_matrix()
        jacobian = approx_fprime(mean, project)
        flat = jacobian @ rotation @ np.diag(scales[i] ** 2) @ rotation.T @ jacobian.T + 0.03 * np.eye(2)
        assert_allclose(centres[i], project(mean))
        assert_allclose(covariances[i], flat[np.triu_indices(2)], atol=1e-5)
        assert_allclose(radii[i], 3 * np.linalg.eigvalsh(flat)[-1] ** 0.5, atol=1e-5)


def test_set_abstraction_matches_a_loop_over_each_ball():
    model = reference("level3/point_set_abstraction.py", 0.9, 4, (5, 6, 7))
    inputs = normal(2, 50, 3), normal(2, 50, 5), normal(2, 12, 3)
    points, features, centres = (x.numpy() for x in inputs)
    expected, sizes = np.zeros((2, 12, 7)), set()
    for b, c in np.ndindex(2, 12):
        ball = sorted(KDTree(points[b]).query_ball_point(centres[b, c], 0.9))
        sizes.add(len(ball))
        for i in ball[:4]:
            vector = mlp(model.layers, np.r_[(points[b, i] - centres[b, c]) / 0.9, features[b, i]])
            expected[b, c] = np.maximum(expected[b, c], vector)
    assert min(sizes) == 0 and max(sizes) > 4
    assert_allclose(model(*inputs).detach(), expected)


def test_icp_step_solves_its_least_squares_problem_and_moves_the_source_rigidly():
    inputs = drawn("level3/soft_icp_step.py")
    outputs = reference("level3/soft_icp_step.py")(*inputs)
    for source, target, normals, step, moved in zip(*(x.numpy() for x in (*inputs, *outputs)), strict=True):
        matches = softmax(-cdist(source, target, "sqeuclidean") / (2 * 0.2**2), axis=1)

        def move(motion, source=source):
            return Rotation.from_rotvec(motion[:3]).apply(source) + motion[3:]

        def errors(motion, points=matches @ target, normals=matches @ normals):
            return np.einsum("ij,ij->i", move(motion) - points, normals)

        before = errors(np.zeros(6))
        root = (len(source) * (1 + (before / 0.5) ** 2)) ** -0.5
        rows = np.vstack([root[:, None] * approx_fprime(np.zeros(6), errors), 0.1 * np.eye(6)])
        assert_allclose(step, np.linalg.lstsq(rows, np.r_[-root * before, np.zeros(6)])[0], atol=1e-5)
        assert_allclose(moved, move(step))
        assert np.linalg.norm(errors(step)) < np.linalg.norm(before)


def test_pointnet_matches_a_loop_over_points():
    model, points = reference("level4/pointnet_segmentation.py", 8, 32, 5), normal(2, 7, 3)

    def pool(layers, cloud):
        return np.max([mlp(layers, x) for x in cloud], axis=0)

    def align(network, cloud):
        d = len(cloud[0])
        entries = np.tanh(linear(network.matrix, mlp(network.decode, pool(network.encode, cloud))))
        return [x @ (np.eye(d) + entries.reshape(d, d) / (2 * np.sqrt(d))) for x in cloud]

    for cloud, logits in zip(points.numpy(), model(points).detach(), strict=True):
        local = align(model.align_features, [mlp(model.embed, x) for x in align(model.align_points, cloud)])
        whole = pool(model.encode, local)
        assert logits.std(0).min() > 1e-3
        assert_allclose(logits, [linear(model.logits, mlp(model.head, np.r_[x, whole])) for x in local])
