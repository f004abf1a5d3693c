// The real products of BLAS, with SIMD. The reference's leave most of a processor idle.
// Matrices are by columns, and each argument is a pointer, as Fortran has them.
#include <algorithm>
#include <cstring>

extern "C" void xerbla(const char *routine, const int *parameter, long long length);

namespace {

template <class T> using Vector __attribute__((vector_size(16))) = T;
template <class T> constexpr int lanes = 16 / sizeof(T);

// The tile of the result that stays in registers, and the blocks that stay in the caches.
constexpr int tile_vectors = 2, tile_columns = 4;
template <class T> constexpr int tile_rows = tile_vectors * lanes<T>;
constexpr int block_rows = 128, block_depth = 256, block_columns = 256;

template <class T> struct Matrix {
    T *data;
    int row_step, column_step;

    T &operator()(int row, int column) const { return data[row * row_step + column * column_step]; }
    Matrix from(int row, int column) const { return {&(*this)(row, column), row_step, column_step}; }
    Matrix transposed() const { return {data, column_step, row_step}; }
};

bool is(const char *option, char letter) { return (*option | 0x20) == letter; }
bool is_transposition(const char *option) { return is(option, 'n') || is(option, 't') || is(option, 'c'); }

template <class T> Matrix<T> operand(T *data, int leading, const char *transposition) {
    Matrix<T> matrix{data, 1, leading};
    return is(transposition, 'n') ? matrix : matrix.transposed();
}

// Reports the first parameter, counted from 1, that is not valid.
bool accepts(const char *routine, std::initializer_list<bool> valid) {
    int parameter = std::find(valid.begin(), valid.end(), false) - valid.begin() + 1;
    if (parameter > int(valid.size())) return true;
    xerbla(routine, &parameter, std::strlen(routine));
    return false;
}

template <class T> Vector<T> load(const T *from) {
    Vector<T> vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
}

// A factor of zero also clears what is not a number.
template <class T> void scale(int length, T factor, T *x, int step) {
    if (factor == 1) return;
    for (int i = 0; i < length; i++) x[i * step] = factor == 0 ? 0 : factor * x[i * step];
}

// Copies strips of `width` rows, so that a tile reads them in order.
template <int width, class T> void pack(int rows, int depth, Matrix<T> from, T *to) {
    for (int first = 0; first < rows; first += width) {
        for (int p = 0; p < depth; p++) {
#pragma unroll
            for (int i = first; i < first + width; i++) *to++ = i < rows ? from(i, p) : 0;
        }
    }
}

template <class T> void add_tile(int rows, int columns, int depth, T alpha, const T *a, const T *b, Matrix<T> c) {
    Vector<T> sums[tile_columns][tile_vectors] = {};
#pragma unroll 4
    for (int p = 0; p < depth; p++, a += tile_rows<T>, b += tile_columns) {
#pragma unroll
        for (int j = 0; j < tile_columns; j++) {
#pragma unroll
            for (int v = 0; v < tile_vectors; v++) sums[j][v] += load(a + v * lanes<T>) * b[j];
        }
    }
    T tile[tile_columns][tile_rows<T>];
    std::memcpy(tile, sums, sizeof tile);
    for (int j = 0; j < columns; j++) {
        for (int i = 0; i < rows; i++) c(i, j) += alpha * tile[j][i];
    }
}

// c += alpha * a * b
template <class T> void add_product(int m, int n, int k, T alpha, Matrix<T> a, Matrix<T> b, Matrix<T> c) {
    alignas(16) static T packed_a[block_rows * block_depth], packed_b[block_columns * block_depth];
    for (int column = 0; column < n && alpha != 0; column += block_columns) {
        int columns = std::min(block_columns, n - column);
        for (int p = 0; p < k; p += block_depth) {
            int depth = std::min(block_depth, k - p);
            pack<tile_columns>(columns, depth, b.from(p, column).transposed(), packed_b);
            for (int row = 0; row < m; row += block_rows) {
                int rows = std::min(block_rows, m - row);
                pack<tile_rows<T>>(rows, depth, a.from(row, p), packed_a);
                for (int j = 0; j < columns; j += tile_columns) {
                    for (int i = 0; i < rows; i += tile_rows<T>) {
                        add_tile(std::min(tile_rows<T>, rows - i), std::min(tile_columns, columns - j), depth,
                                 alpha, packed_a + i * depth, packed_b + j * depth, c.from(row + i, column + j));
                    }
                }
            }
        }
    }
}

// With a negative step, a vector starts at its far end.
template <class T> T *start(T *x, int length, int step) { return step < 0 ? x - (length - 1) * step : x; }

template <class T> T dot(int length, const T *x, int x_step, const T *y, int y_step) {
    constexpr int chains = 4, stride = chains * lanes<T>;
    Vector<T> sums[chains] = {};
    int i = 0;
    for (; x_step == 1 && y_step == 1 && i + stride <= length; i += stride) {
#pragma unroll
        for (int v = 0; v < chains; v++) sums[v] += load(x + i + v * lanes<T>) * load(y + i + v * lanes<T>);
    }
    Vector<T> joined = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    T sum = 0;
    for (int lane = 0; lane < lanes<T>; lane++) sum += joined[lane];
    for (; i < length; i++) sum += x[i * x_step] * y[i * y_step];
    return sum;
}

template <class T>
void gemm(const char *ta, const char *tb, int m, int n, int k, T alpha, T *a, int lda, T *b, int ldb, T beta, T *c,
          int ldc) {
    if (!accepts("GEMM", {is_transposition(ta), is_transposition(tb), m >= 0, n >= 0, k >= 0, true, true,
                          lda >= std::max(1, is(ta, 'n') ? m : k), true, ldb >= std::max(1, is(tb, 'n') ? k : n),
                          true, true, ldc >= std::max(1, m)}))
        return;
    for (int j = 0; j < n; j++) scale(m, beta, c + j * ldc, 1);
    add_product(m, n, k, alpha, operand(a, lda, ta), operand(b, ldb, tb), {c, 1, ldc});
}

template <class T>
void gemv(const char *ta, int m, int n, T alpha, T *a, int lda, T *x, int x_step, T beta, T *y, int y_step) {
    if (!accepts("GEMV", {is_transposition(ta), m >= 0, n >= 0, true, true, lda >= std::max(1, m), true,
                          x_step != 0, true, true, y_step != 0}) ||
        m == 0 || n == 0)
        return;
    bool is_plain = is(ta, 'n');
    x = start(x, is_plain ? n : m, x_step);
    y = start(y, is_plain ? m : n, y_step);
    scale(is_plain ? m : n, beta, y, y_step);
    for (int j = 0; j < n && alpha != 0; j++, a += lda) {
        if (is_plain) {
            T factor = alpha * x[j * x_step];
            for (int i = 0; i < m; i++) y[i * y_step] += factor * a[i];
        } else {
            y[j * y_step] += alpha * dot(m, a, 1, x, x_step);
        }
    }
}

// One triangle of c = alpha * a * a' + beta * c, a band of columns at a time.
template <class T>
void syrk(const char *triangle, const char *ta, int n, int k, T alpha, T *data, int lda, T beta, T *result, int ldc) {
    if (!accepts("SYRK", {is(triangle, 'u') || is(triangle, 'l'), is_transposition(ta), n >= 0, k >= 0, true, true,
                          lda >= std::max(1, is(ta, 'n') ? n : k), true, true, ldc >= std::max(1, n)}))
        return;
    constexpr int band = 64;
    Matrix<T> a = operand(data, lda, ta), lower = operand(result, ldc, is(triangle, 'l') ? "n" : "t");
    for (int j = 0; j < n; j++) scale(n - j, beta, &lower(j, j), lower.row_step);
    for (int first = 0; first < n; first += band) {
        int width = std::min(band, n - first), below = first + width;
        Matrix<T> factor = a.from(first, 0).transposed();
        T corner[band * band];
        std::fill_n(corner, width * width, 0);
        add_product(width, width, k, alpha, a.from(first, 0), factor, {corner, 1, width});
        for (int j = 0; j < width; j++) {
            for (int i = j; i < width; i++) lower(first + i, first + j) += corner[i + j * width];
        }
        if (below < n) add_product(n - below, width, k, alpha, a.from(below, 0), factor, lower.from(below, first));
    }
}

}  // namespace

#define DEFINE(prefix, T)                                                                                          \
    extern "C" T prefix##dot(int *n, T *x, int *x_step, T *y, int *y_step) {                                       \
        return dot(*n, start(x, *n, *x_step), *x_step, start(y, *n, *y_step), *y_step);                            \
    }                                                                                                              \
    extern "C" void prefix##gemm(char *ta, char *tb, int *m, int *n, int *k, T *alpha, T *a, int *lda, T *b,       \
                                 int *ldb, T *beta, T *c, int *ldc, long long, long long) {                        \
        gemm(ta, tb, *m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc);                                        \
    }                                                                                                              \
    extern "C" void prefix##gemv(char *ta, int *m, int *n, T *alpha, T *a, int *lda, T *x, int *x_step, T *beta,   \
                                 T *y, int *y_step, long long) {                                                   \
        gemv(ta, *m, *n, *alpha, a, *lda, x, *x_step, *beta, y, *y_step);                                          \
    }                                                                                                              \
    extern "C" void prefix##syrk(char *triangle, char *ta, int *n, int *k, T *alpha, T *a, int *lda, T *beta,      \
                                 T *c, int *ldc, long long, long long) {                                           \
        syrk(triangle, ta, *n, *k, *alpha, a, *lda, *beta, c, *ldc);                                               \
    }

DEFINE(s, float)
DEFINE(d, double)
