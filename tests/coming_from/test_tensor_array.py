"""TensorArray's rules and errors. Each failing call must leave the array as it was."""

import numpy as np
import pytest

import tenvoy as tv

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def filled(**options):
    array = tv.TensorArray(tv.float32, size=3, **options)
    array.scatter([2, 0, 1], ROWS)
    return array


def test_size_is_one_past_the_highest_write():
    array = tv.TensorArray(tv.float32, size=8)
    assert array.size() == 0
    tensor = tv.asarray(ROWS)
    array.write(5, tensor)
    assert (array.size(), len(array), array.element_shape) == (6, 6, (3, 2))
    assert array.read(5) is tensor
    with pytest.raises(tv.InputError, match="index 2 has not been written"):
        array.read(2)


def test_gather_and_concat():
    array = filled()
    np.testing.assert_array_equal(array.gather(), ROWS[[1, 2, 0]])
    np.testing.assert_array_equal(array.gather([2, 2, 2, 0]), ROWS[[0, 0, 0, 1]])
    np.testing.assert_array_equal(array.concat(tv.float32), ROWS[[1, 2, 0]].ravel())


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (-1, ROWS[0], "index -1 is outside"),
        (4, ROWS[0], "index 4 is outside size 4"),
        (2, ROWS[0].astype(np.int32), "dtype is float32, not int32"),
        (2, ROWS, r"shape \[3, 2\] does not match"),
        (0, ROWS[0], "index 0 has already been read"),
        (1, ROWS[0], "index 1 has already been written"),
        (3, ROWS[0], "index 3 has already been written"),
    ],
)
def test_a_bad_write_writes_nothing(index, value, message):
    array = tv.TensorArray(tv.float32, size=4, name="states")
    array.write_many([0, 1], [[1, 2], ROWS[1]])
    array.read(0)
    with pytest.raises(tv.InputError, match=f"'states'.*{message}"):
        array.write_many([3, index], [ROWS[2], value])
    assert array.size() == 2


def test_clear_after_read():
    array = filled(clear_after_read=True)
    with pytest.raises(tv.InputError, match="index 1 was cleared"):
        array.gather([0, 1, 1])
    assert len(array.read_many([0, 1])) == 2
    with pytest.raises(tv.InputError, match="index 0 was cleared"):
        array.concat()
    np.testing.assert_array_equal(array.read(2), ROWS[0])


def test_split():
    ragged = tv.TensorArray(tv.float32, element_shape=[-1, 2], dynamic_size=True)
    ragged.split([2, 0, 1], ROWS)
    assert [tensor.shape for tensor in ragged.read_many(range(3))] == [(2, 2), (0, 2), (1, 2)]
    np.testing.assert_array_equal(ragged.concat(), ROWS)
    shaped = tv.TensorArray(tv.float32, size=3, element_shape=[2])
    with pytest.raises(tv.InputError, match="do not add up"):
        shaped.split([1, 1, 2], ROWS)
    with pytest.raises(tv.InputError, match="2 lengths do not fill size 3"):
        shaped.split([1, 2], ROWS)
    shaped.split([1, 1, 1], ROWS)
    np.testing.assert_array_equal(shaped.gather(), ROWS)


def test_shapes_may_differ_on_request():
    array = tv.TensorArray(tv.float32, size=2, identical_element_shapes=False)
    array.split([1, 2], ROWS)
    np.testing.assert_array_equal(array.concat(), ROWS)


def test_empty_results_keep_the_dtype():
    array = tv.TensorArray(tv.int8, size=2, element_shape=[-1, 3])
    assert (array.gather().shape, array.gather().dtype) == ((0, 0, 3), tv.int8)
    assert array.concat().shape == (0, 3)
    with pytest.raises(tv.InputError, match="dtype is int8, not float32"):
        array.gather(dtype=tv.float32)


def test_closing():
    array = filled()
    kept = array.read(0)
    array.clear_and_close()
    assert (array.closed, array.size()) == (True, 0)
    assert array.id != filled().id
    np.testing.assert_array_equal(kept, ROWS[1])
    for call in (array.gather, array.concat, lambda: array.read(0), lambda: array.write(0, kept)):
        with pytest.raises(tv.InputError, match="closed"):
            call()


@pytest.mark.hosts("native")
def test_what_is_written_moves_to_the_arrays_device():
    array = tv.TensorArray(tv.float32, size=2, device="wasm")
    array.write_many([0, 1], [tv.asarray(ROWS[0], device="native"), ROWS[1]])
    assert array.read(0).device == "wasm"
    np.testing.assert_array_equal(array.gather(), ROWS[:2])
