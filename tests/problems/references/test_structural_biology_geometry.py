"""The references of structural biology that work on coordinates, against independent computations."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.special import expit, softmax
from support.references import layer_norm, linear, normal, problem, reference

FAPE = "level1/frame_aligned_point_error.py"
IPA = "level3/invariant_point_attention.py"


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def random_rotations(*shape):
    matrices = Rotation.from_quat(normal(*shape, 4).view(-1, 4).numpy()).as_matrix()
    return torch.from_numpy(matrices).view(*shape, 3, 3)


def test_dihedrals_recover_the_torsions_that_built_a_chain():
    torsions = np.random.default_rng(0).uniform(-np.pi, np.pi, 12)
    atoms = [np.array([0.0, 1.3, 0.2]), np.zeros(3), np.array([1.5, 0.0, 0.0])]
    for torsion in torsions:
        first, second, third = atoms[-3:]
        axis = (third - second) / np.linalg.norm(third - second)
        eclipsed = first - second - axis * (axis @ (first - second))
        atoms.append(third + 0.5 * axis + Rotation.from_rotvec(torsion * axis).apply(eclipsed))
    actual = reference("level1/backbone_dihedrals.py")(torch.tensor(np.array(atoms)).view(1, 5, 3, 3))
    assert_allclose(actual, np.stack([np.cos(torsions), np.sin(torsions)], -1).reshape(1, 4, 3, 2))


def test_drawn_backbones_have_no_straight_bond_angles():
    (backbone,) = problem("level1/backbone_dihedrals.py")["get_inputs"]()
    bonds = backbone.flatten(1, 2).diff(dim=1)
    assert torch.cosine_similarity(bonds[:, :-1], bonds[:, 1:], dim=-1).abs().max() < 0.6


def test_rbf_features_match_a_loop_over_edges():
    backbone, neighbours = 5 * normal(2, 6, 4, 3), torch.randint(6, (2, 6, 3))
    actual = reference("level1/backbone_rbf_features.py", 5)(backbone, neighbours)
    for p, i, k in np.ndindex(2, 6, 3):
        distances = cdist(backbone[p, i], backbone[p, neighbours[p, i, k]]).ravel()
        expected = [np.exp(-((d - centre) ** 2) / 6.25) for d in distances for centre in (2, 7, 12, 17, 22)]
        assert_allclose(actual[p, i, k], expected)


def test_lddt_averages_over_the_other_atoms_that_are_truly_near():
    true = 6 * normal(2, 12, 3)
    true[0, 0] += 100
    predicted = true + normal(2, 12, 3)
    expected = np.zeros((2, 12))
    for s, i in np.ndindex(expected.shape):
        right, guessed = cdist(true[s], true[s])[i], cdist(predicted[s], predicted[s])[i]
        errors = [abs(right[j] - guessed[j]) for j in range(12) if j != i and right[j] < 15]
        if errors:
            expected[s, i] = np.mean([expit(limit - error) for error in errors for limit in (0.5, 1, 2, 4)])
    assert expected[0, 0] == 0
    assert_allclose(reference("level1/smooth_lddt.py")(predicted, true), expected)


def test_fape_matches_inverted_scipy_rotations():
    both = [(random_rotations(2, 4), 3 * normal(2, 4, 3), 3 * normal(2, 7, 3)) for _ in range(2)]
    expected = np.empty((2, 4))
    for s, f in np.ndindex(expected.shape):
        predicted, true = (
            Rotation.from_matrix(rotations[s, f].numpy()).inv().apply((atoms[s] - origins[s, f]).numpy())
            for rotations, origins, atoms in both
        )
        expected[s, f] = np.minimum(np.hypot(cdist(predicted, true).diagonal(), 0.01) / 10, 1).mean()
    assert_allclose(reference(FAPE)(*both[0], *both[1]), expected)


@pytest.mark.parametrize(("path", "argument"), [(FAPE, 0), (FAPE, 3), (IPA, 2)])
def test_drawn_frames_are_proper_rotations(path, argument):
    rotations = problem(path)["get_inputs"]()[argument]
    assert_allclose(rotations @ rotations.mT, torch.eye(3).expand_as(rotations), atol=1e-5)
    assert_allclose(rotations.det(), 1, atol=1e-5)


def point_attention():
    mask = torch.tensor([[1.0, 1, 0, 1, 1], [0, 1, 1, 1, 0]]).double()
    inputs = normal(2, 5, 6), normal(2, 5, 5, 7), random_rotations(2, 5), normal(2, 5, 3), mask
    return reference(IPA, 6, 7, 2, 4, 2, 3), inputs


def test_point_attention_ignores_only_a_motion_of_the_whole_protein():
    model, (single, pair, rotations, origins, mask) = point_attention()
    turn, before = random_rotations(1)[0], model(single, pair, rotations, origins, mask)
    assert_allclose(model(single, pair, turn @ rotations, origins @ turn.T + normal(3), mask), before)
    assert not np.allclose(model(single, pair, turn @ rotations, origins, mask), before, atol=0.01)


def test_point_attention_matches_a_loop_in_the_frame_of_each_query():
    model, inputs = point_attention()
    single, pair, rotations, origins, mask = (tensor.numpy() for tensor in inputs)
    actual = model(*inputs)
    for p, i in np.ndindex(2, 5):
        residues = [layer_norm(model.single_norm, x) for x in single[p]]
        edges = np.array([layer_norm(model.pair_norm, x) for x in pair[p, i]])
        seen, features = np.flatnonzero(mask[p]), []
        for h in range(2):
            qkv = np.array([(model.qkv.weight.numpy() @ x).reshape(3, 2, 4)[:, h] for x in residues])
            points = np.array([linear(model.points, x).reshape(2, 7, 3)[h] for x in residues])
            for j, n in np.ndindex(5, 7):
                offset = rotations[p, j] @ points[j, n] + origins[p, j] - origins[p, i]
                points[j, n] = np.linalg.solve(rotations[p, i], offset)
            gamma = np.log1p(np.exp(model.point_weights[h].item()))
            logits = [
                qkv[i, 0] @ qkv[j, 1] / 2
                + model.pair_bias.weight[h].numpy() @ edges[j]
                - gamma / 6 * np.sum((points[i, :2] - points[j, 2:4]) ** 2)
                for j in seen
            ]
            weights = softmax(np.array(logits) / np.sqrt(3))
            mean = np.average(points[seen, 4:], axis=0, weights=weights)
            lengths = np.linalg.norm(mean, axis=1)
            features += [weights @ qkv[seen, 2], weights @ edges[seen], mean.ravel(), lengths]
        assert_allclose(actual[p, i], linear(model.output, np.concatenate(features)), atol=1e-6)
