/* The functions of portable.py, for flat arrays and float32 scores. Other calls are passed on. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "A mask is made of infinities, which -ffast-math assumes away."
#endif

/* The loops are plain, for the compiler to vectorise. On x86, the CPU's best copy is run. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#if __GNUC__ >= 12 /* It can choose by level, which adds FMA and so halves a softmax's time. */
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#endif
#else
#define VECTORISED
#endif

/* Floats cannot be reordered, so a sum or a maximum is vectorised only if it is kept by lane. */
#define LANES 64
#define BLOCK 4096

/* The loops */

static inline uint32_t word_at(const uint8_t *bits) {
    return bits[0] | bits[1] << 8 | bits[2] << 16 | (uint32_t)bits[3] << 24;
}

static int is_any_left(const float *row, Py_ssize_t size) {
    for (Py_ssize_t at = 0; at < size; at++)
        if (row[at] > -INFINITY) return 1;
    return 0;
}

VECTORISED static void ban_all(float *row, Py_ssize_t size) {
    /* Stores that straddle two cache lines take a fifth longer. */
    for (; size && (uintptr_t)row % 64; size--) *row++ = -INFINITY;
    for (Py_ssize_t at = 0; at < size; at++) row[at] = -INFINITY;
}

VECTORISED static void ban_by_bits(float *row, const uint8_t *bits, Py_ssize_t size) {
    Py_ssize_t at = 0;
    for (; at + 32 <= size; at += 32, bits += 4) {
        uint32_t word = word_at(bits);
        for (uint32_t bit = 0; bit < 32; bit++)
            row[at + bit] = word >> bit & 1 ? row[at + bit] : -INFINITY;
    }
    for (int bit = 0; at < size; at++, bit++)
        if (!(bits[bit / 8] >> bit % 8 & 1)) row[at] = -INFINITY;
}

/* Finds the block that has the highest score first, so that the long pass tracks no index. */
VECTORISED static Py_ssize_t first_highest(const float *row, Py_ssize_t size) {
    float best = -INFINITY;
    Py_ssize_t start = 0, at = 0;
    for (; at + BLOCK <= size; at += BLOCK) {
        float lanes[LANES];
        int is_higher = 0;
        for (int lane = 0; lane < LANES; lane++) lanes[lane] = best;
        for (const float *part = row + at; part < row + at + BLOCK; part += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = part[lane] > lanes[lane] ? part[lane] : lanes[lane];
        for (int lane = 0; lane < LANES; lane++) is_higher |= lanes[lane] > best;
        for (int lane = 0; is_higher && lane < LANES; lane++)
            if (lanes[lane] > best) best = lanes[lane], start = at;
    }
    for (; at < size; at++)
        if (row[at] > best) best = row[at], start = at;
    if (best == -INFINITY) return 0;
    for (; start + LANES <= size; start += LANES) {
        int is_here = 0;
        for (int lane = 0; lane < LANES; lane++) is_here |= row[start + lane] == best;
        if (is_here) break;
    }
    while (row[start] != best) start++;
    return start;
}

/* exp(x) for x <= 0, as 2**n * 2**r with |r| <= 1 / 2, to a few millionths of its value. */
static inline float small_exp(float x) {
    /* Adding 1.5 * 2**23 rounds to an integer, which stands in the low bits of the float. */
    float power = x * 1.44269504f, shifted = power + 12582912.0f;
    uint32_t exponent, result;
    memcpy(&exponent, &shifted, 4);
    float r = power - (float)(int32_t)(exponent - 0x4B400000u);
    /* A minimax fit of 2**r, which is exact at 0. */
    float tail = 0.055507337f + r * (0.0096715129f + r * 0.0013264727f);
    float series = 1 + r * (0.69314698f + r * (0.24022242f + r * tail));
    memcpy(&result, &series, 4);
    result += exponent << 23;
    memcpy(&series, &result, 4);
    return x > -87 ? series : 0; /* Also for NaN. */
}

VECTORISED static double exponentials(const float *__restrict row, float *__restrict weights,
                                      Py_ssize_t size, float highest) {
    float lanes[LANES] = {0};
    double total = 0;
    Py_ssize_t at = 0;
    for (; at + LANES <= size; at += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += weights[at + lane] = small_exp(row[at + lane] - highest);
    for (; at < size; at++) total += weights[at] = small_exp(row[at] - highest);
    for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
    return total;
}

static inline int ones_in(uint32_t word) {
    word -= word >> 1 & 0x55555555;
    word = (word & 0x33333333) + (word >> 2 & 0x33333333);
    return ((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
}

VECTORISED static Py_ssize_t ones(const uint8_t *bits, Py_ssize_t bytes) {
    Py_ssize_t count = 0;
    for (Py_ssize_t at = 0; at < bytes / 4; at++) {
        uint32_t word;
        memcpy(&word, bits + 4 * at, 4);
        count += ones_in(word);
    }
    for (Py_ssize_t at = bytes / 4 * 4; at < bytes; at++) count += ones_in(bits[at]);
    return count;
}

/* Returns whether there were enough ones to fill `ids`. */
static int places_of_ones(const uint8_t *bits, Py_ssize_t bytes, Py_ssize_t *ids, Py_ssize_t count) {
    for (Py_ssize_t at = 0; at < bytes && count; at += 4) {
        uint8_t last[4] = {0};
        const uint8_t *four = at + 4 <= bytes ? bits + at : memcpy(last, bits + at, bytes - at);
        for (uint32_t word = word_at(four); word && count; word &= word - 1, count--)
            *ids++ = 8 * at + ones_in(~word & (word - 1));
    }
    return !count;
}

/* Reading the arguments */

typedef struct {
    Py_buffer view;
    Py_ssize_t size;
} Array;

/* Opens `given` if it is a flat array whose type is one of the `codes` of that `width`. */
static int open_array(Array *array, PyObject *given, const char *codes, int width, int writable) {
    Py_buffer *view = &array->view;
    int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(given, view, flags) < 0) {
        PyErr_Clear();
        return 0;
    }
    array->size = view->len / width;
    return view->ndim == 1 && view->itemsize == width && strchr(codes, view->format[0]);
}

VECTORISED static int open_ids(Array *ids, PyObject *given, Py_ssize_t limit) {
    if (!open_array(ids, given, "ilq", sizeof(Py_ssize_t), 0)) return 0;
    const Py_ssize_t *tokens = ids->view.buf;
    Py_ssize_t outside = 0;
    for (Py_ssize_t at = 0; at < ids->size; at++) outside |= tokens[at] | (limit - 1 - tokens[at]);
    return outside >= 0;
}

/* Closes the arrays, and returns `result`. If there is none yet, portable.py is asked for it. */
static PyObject *finish(PyObject *result, Array arrays[2], const char *name, PyObject *arguments) {
    PyBuffer_Release(&arrays[0].view);
    PyBuffer_Release(&arrays[1].view);
    if (result || PyErr_Occurred()) return result;
    PyObject *portable = PyImport_ImportModule("constrained.kernels.portable");
    PyObject *function = portable ? PyObject_GetAttrString(portable, name) : NULL;
    result = function ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(portable);
    return result;
}

/* The functions */

static PyObject *keep_ids(PyObject *module, PyObject *arguments) {
    PyObject *row, *ids, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "OO", &row, &ids) && open_array(arrays, row, "f", 4, 1) &&
        open_ids(arrays + 1, ids, arrays[0].size)) {
        const Py_ssize_t count = arrays[1].size, *tokens = arrays[1].view.buf;
        float *scores = arrays[0].view.buf, *kept = PyMem_New(float, count);
        if (kept) {
            for (Py_ssize_t at = 0; at < count; at++) kept[at] = scores[tokens[at]];
            ban_all(scores, arrays[0].size);
            for (Py_ssize_t at = 0; at < count; at++) scores[tokens[at]] = kept[at];
            result = PyBool_FromLong(is_any_left(kept, count));
            PyMem_Free(kept);
        }
    }
    return finish(result, arrays, "keep_ids", arguments);
}

static PyObject *ban_ids(PyObject *module, PyObject *arguments) {
    PyObject *row, *ids, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "OO", &row, &ids) && open_array(arrays, row, "f", 4, 1) &&
        open_ids(arrays + 1, ids, arrays[0].size)) {
        const Py_ssize_t *tokens = arrays[1].view.buf;
        float *scores = arrays[0].view.buf;
        for (Py_ssize_t at = 0; at < arrays[1].size; at++) scores[tokens[at]] = -INFINITY;
        result = PyBool_FromLong(is_any_left(scores, arrays[0].size));
    }
    return finish(result, arrays, "ban_ids", arguments);
}

static PyObject *ban_bits(PyObject *module, PyObject *arguments) {
    PyObject *row, *bits, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "OO", &row, &bits) && open_array(arrays, row, "f", 4, 1) &&
        open_array(arrays + 1, bits, "B", 1, 0) && 8 * arrays[1].size >= arrays[0].size) {
        ban_by_bits(arrays[0].view.buf, arrays[1].view.buf, arrays[0].size);
        result = PyBool_FromLong(is_any_left(arrays[0].view.buf, arrays[0].size));
    }
    return finish(result, arrays, "ban_bits", arguments);
}

static PyObject *top_token(PyObject *module, PyObject *arguments) {
    PyObject *row, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "O", &row) && open_array(arrays, row, "f", 4, 0) &&
        arrays[0].size)
        result = PyLong_FromSsize_t(first_highest(arrays[0].view.buf, arrays[0].size));
    return finish(result, arrays, "top_token", arguments);
}

static PyObject *exponentiate(PyObject *module, PyObject *arguments) {
    PyObject *row, *weights, *result = NULL;
    Array arrays[2] = {0};
    float highest;
    if (PyArg_ParseTuple(arguments, "OOf", &row, &weights, &highest) &&
        open_array(arrays, row, "f", 4, 0) && open_array(arrays + 1, weights, "f", 4, 1) &&
        arrays[0].size == arrays[1].size)
        result = PyFloat_FromDouble(
            exponentials(arrays[0].view.buf, arrays[1].view.buf, arrays[0].size, highest));
    return finish(result, arrays, "exponentiate", arguments);
}

static PyObject *write_bits(PyObject *module, PyObject *arguments) {
    PyObject *bits, *ids, *result = NULL;
    Array arrays[2] = {0};
    int to;
    if (PyArg_ParseTuple(arguments, "OOp", &bits, &ids, &to) &&
        open_array(arrays, bits, "B", 1, 1) && open_ids(arrays + 1, ids, 8 * arrays[0].size)) {
        const Py_ssize_t count = arrays[1].size, *tokens = arrays[1].view.buf;
        uint8_t *bytes = arrays[0].view.buf;
        for (Py_ssize_t at = 0; at < count; at++) {
            uint8_t *byte = bytes + (tokens[at] >> 3), bit = 1 << (tokens[at] & 7);
            *byte = to ? *byte | bit : *byte & ~bit;
        }
        result = Py_NewRef(Py_None);
    }
    return finish(result, arrays, "write_bits", arguments);
}

static PyObject *count_bits(PyObject *module, PyObject *arguments) {
    PyObject *bits, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "O", &bits) && open_array(arrays, bits, "B", 1, 0))
        result = PyLong_FromSsize_t(ones(arrays[0].view.buf, arrays[0].size));
    return finish(result, arrays, "count_bits", arguments);
}

static PyObject *list_bits(PyObject *module, PyObject *arguments) {
    PyObject *bits, *ids, *result = NULL;
    Array arrays[2] = {0};
    if (PyArg_ParseTuple(arguments, "OO", &bits, &ids) && open_array(arrays, bits, "B", 1, 0) &&
        open_array(arrays + 1, ids, "ilq", sizeof(Py_ssize_t), 1) &&
        places_of_ones(arrays[0].view.buf, arrays[0].size, arrays[1].view.buf, arrays[1].size))
        result = Py_NewRef(Py_None);
    return finish(result, arrays, "list_bits", arguments);
}

static PyMethodDef functions[] = {
    {"keep_ids", keep_ids, METH_VARARGS, NULL},
    {"ban_ids", ban_ids, METH_VARARGS, NULL},
    {"ban_bits", ban_bits, METH_VARARGS, NULL},
    {"top_token", top_token, METH_VARARGS, NULL},
    {"exponentiate", exponentiate, METH_VARARGS, NULL},
    {"write_bits", write_bits, METH_VARARGS, NULL},
    {"count_bits", count_bits, METH_VARARGS, NULL},
    {"list_bits", list_bits, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED}, /* The module has no state. */
#endif
    {0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native", NULL, 0, functions, slots};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
