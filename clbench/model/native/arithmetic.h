// Numbers and matrices of N parts. With one part they are ordinary. A second part is the first's
// change along a direction, and every operation here carries it along by the chain rule. So the
// model is written once: its forward pass then also gives directional derivatives, and its backward
// pass gives Hessian-vector products.

#include <stdint.h>
#include <string.h>

// LANES floats fill a register. A product's tile has TILE_ROWS by TILE_VECTORS of them.
#if defined(__AVX512F__)
constexpr int LANES = 16, TILE_VECTORS = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, TILE_VECTORS = 2;
#else
constexpr int LANES = 4, TILE_VECTORS = 2;
#endif
constexpr int TILE_ROWS = 6;
constexpr long DEPTH = 96;  // So many rows of a product's second factor stay in the nearest cache.

template <int COUNT> struct Floats {
  typedef float Type __attribute__((vector_size(4 * COUNT)));
};
using Vector = Floats<LANES>::Type;
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));

inline long least(long a, long b) { return a < b ? a : b; }
inline long whole_vectors(long count) { return (count + 15) / 16 * 16; }
inline Vector repeated(float value) { return value - Vector{}; }

template <class T = Vector> inline T read(const float* place) {
  T value;
  memcpy(&value, place, sizeof value);
  return value;
}
template <class T> inline void write(float* place, T value) { memcpy(place, &value, sizeof value); }

// Combines all lanes, half with half.
template <int COUNT = LANES, class Combine>
inline float fold(typename Floats<COUNT>::Type lanes, Combine combine) {
  if constexpr (COUNT == 2) {
    return combine(lanes[0], lanes[1]);
  } else {
    typename Floats<COUNT / 2>::Type halves[2];
    memcpy(halves, &lanes, sizeof lanes);
    return fold<COUNT / 2>(combine(halves[0], halves[1]), combine);
  }
}

// exp(x) = 2^n exp(r), with a Taylor series for the small rest r. Results below 1e-26 are zero,
// since their products would be subnormal, and slow.
inline Vector exponential(Vector x) {
  const float ROUNDER = 12582912, LOWEST = -60, HIGHEST = 88;  // Adding 1.5 * 2^23 rounds.
  Vector held = x < LOWEST ? repeated(LOWEST) : x > HIGHEST ? repeated(HIGHEST) : x;
  Vector rounded = held * 1.44269504f + ROUNDER, n = rounded - ROUNDER;
  Vector r = held - n * 0.693359375f + n * 2.12194440e-4f;  // log 2, in two pieces
  Vector series = r * (1.f / 5040) + 1.f / 720;
  series = ((((series * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6) * r + 0.5f) * r;
  series = (series + 1.f) * r + 1.f;
  Vector power = (Vector)((((Integers)rounded + 127) & 255) << 23);
  return x < LOWEST ? Vector{} : series * power;
}

template <int N> struct Number {
  Vector part[N];

  Number(Vector value = Vector{}, Vector change = Vector{}) {
    part[N - 1] = change;
    part[0] = value;
  }
  Number(float constant) : Number(repeated(constant)) {}
  Vector value() const { return part[0]; }
  Vector change() const { return part[N - 1]; }  // With one part, its uses are dropped.

  Number operator+(Number b) const { return {value() + b.value(), change() + b.change()}; }
  Number operator-(Number b) const { return {value() - b.value(), change() - b.change()}; }
  Number operator*(float b) const { return {value() * b, change() * b}; }
  Number operator*(Number b) const {
    return {value() * b.value(), change() * b.value() + value() * b.change()};
  }
  Number exp() const {
    Vector y = exponential(value());
    return {y, change() * y};
  }
  Number inverse() const {
    Vector y = 1.f / value();
    return {y, -change() * y * y};
  }
  Number sigmoid() const { return ((*this * -1.f).exp() + 1.f).inverse(); }

  // These two give the same in every lane, and the second expects that.
  Number sum() const {
    auto add = [](auto a, auto b) { return a + b; };
    return {repeated(fold(value(), add)), repeated(fold(change(), add))};
  }
  Number inverse_root() const {
    float y = 1 / __builtin_sqrtf(value()[0]);
    return {repeated(y), change() * (-0.5f * y * y * y)};
  }
};

// A view, without bounds. Numbers are loaded and stored LANES columns at a time.
template <int N> struct Matrix {
  float* part[N];
  long stride;

  Matrix from(long row, long column = 0) const {
    Matrix view = *this;
    for (float*& start : view.part) start += row * stride + column;
    return view;
  }
  Number<N> load(long row, long column) const {
    return {read(part[0] + row * stride + column), read(part[N - 1] + row * stride + column)};
  }
  void store(long row, long column, Number<N> number) const {
    for (int p = 0; p < N; p++) write(part[p] + row * stride + column, number.part[p]);
  }
  void clear(long rows) const {
    for (float* start : part) memset(start, 0, rows * stride * sizeof(float));
  }
};

template <int N> void copy(Matrix<N> target, Matrix<N> source, long rows, long columns) {
  for (long i = 0; i < rows; i++)
    for (long j = 0; j < columns; j += LANES) target.store(i, j, source.load(i, j));
}

// The sizes are the source's.
template <int N> void transpose(Matrix<N> target, Matrix<N> source, long rows, long columns) {
  for (int p = 0; p < N; p++)
    for (long j = 0; j < columns; j++)
      for (long i = 0; i < rows; i++)
        target.part[p][j * target.stride + i] = source.part[p][i * source.stride + j];
}

struct Product {  // c = a b, or c += a b. Element (i, k) of a is at a[i * down + k * across].
  float* c;
  const float *a, *b;
  long c_stride, down, across, b_stride, rows, depth;
  bool adds;
};

template <int VECTORS> void multiply_columns(const Product& of, long column) {
  for (long top = 0; top < of.rows; top += TILE_ROWS) {
    Vector sums[TILE_ROWS][VECTORS];
    const float* a[TILE_ROWS];
    float* c[TILE_ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < TILE_ROWS; i++) {
      long row = least(top + i, of.rows - 1);  // Spare rows repeat the last.
      a[i] = of.a + row * of.down, c[i] = of.c + row * of.c_stride + column;
#pragma GCC unroll 8
      for (int j = 0; j < VECTORS; j++) sums[i][j] = of.adds ? read(c[i] + j * LANES) : Vector{};
    }
    for (long k = 0; k < of.depth; k++) {
      const float* b = of.b + k * of.b_stride + column;
#pragma GCC unroll 8
      for (int i = 0; i < TILE_ROWS; i++)
#pragma GCC unroll 8
        for (int j = 0; j < VECTORS; j++) sums[i][j] += a[i][k * of.across] * read(b + j * LANES);
    }
#pragma GCC unroll 8
    for (int i = 0; i < TILE_ROWS; i++)
#pragma GCC unroll 8
      for (int j = 0; j < VECTORS; j++) write(c[i] + j * LANES, sums[i][j]);
  }
}

inline void multiply(Product of, long columns) {
  for (long left = of.depth; left > 0; left -= DEPTH) {
    of.depth = least(left, DEPTH);
    for (long column = 0; column < columns; column += TILE_VECTORS * LANES) {
      switch (least((columns - column) / LANES, TILE_VECTORS)) {
        case 1: multiply_columns<1>(of, column); break;
        case 2: multiply_columns<2>(of, column); break;
        case 3: multiply_columns<3>(of, column); break;
        default: multiply_columns<4>(of, column);
      }
    }
    of.a += DEPTH * of.across, of.b += DEPTH * of.b_stride, of.adds = true;
  }
}

enum Mode { SET, ADD, ADD_TRANSPOSED };  // c = a b, c += a b, and c += a' b

// c is [rows, columns], and `columns` is a multiple of 16.
template <int N>
void multiply(Mode mode, Matrix<N> c, Matrix<N> a, Matrix<N> b, long rows, long depth,
              long columns) {
  long down = mode == ADD_TRANSPOSED ? 1 : a.stride, across = mode == ADD_TRANSPOSED ? a.stride : 1;
  for (int p = 0; p < N; p++)
    for (int q = 0; q <= p; q++) {
      bool adds = mode != SET || q > 0;
      multiply({c.part[p], a.part[p - q], b.part[q], c.stride, down, across, b.stride, rows, depth,
                adds}, columns);
    }
}
