// A Llama model's forward and backward pass over sequences laid end to end. llama.py checks every
// size and owns all memory. A name that starts with `g_` is the loss's gradient in what follows.

#include "arithmetic.h"

// Weights are listed as: the embeddings, these for each layer, the last norm, the output layer.
enum Weight { QUERY, KEY, VALUE, OUTPUT, GATE, UP, DOWN, ATTENTION_NORM, MLP_NORM, PER_LAYER };
constexpr long QUERIES_PER_BLOCK = 48;

struct Sequence {
  int64_t row, count;    // Its tokens in the batch.
  int64_t past, slot;    // The cache's slot holds `past` earlier tokens, and takes these.
  int64_t skipped, out;  // All but the first `skipped` get logits, from the row `out` on.
};

struct Pass {
  int64_t layers, width, inner, heads, key_heads, head_size, vocabulary;
  int64_t tokens, slots, capacity;
  int64_t parts, keeps_layers, workers;
  double epsilon, scale;
  const int64_t* ids;
  const Sequence* sequences;
  const float *cos, *sin;  // [capacity, head size]
  float* const* weights;   // Each one's parts follow each other, as in all such lists.
  float* cache;            // [parts, slots, layers, keys and then values]
  float* memory;           // For everything else.
};

// One worker's share of a pass: the sequences from `begin` up to `end`, and so `rows` of the tokens
// from `row` on. Workers share no memory that they write.
template <int N> struct Model : Pass {
  using Rows = Matrix<N>;
  struct Layer {
    Rows input, normed, q, k, attended, middle, normed_middle, gate, up, gated;
  };
  const long query_width = heads * head_size, key_width = key_heads * head_size;
  const long last_norm = 1 + layers * PER_LAYER, head = last_norm + 1;
  const Sequence *begin, *end;
  const long row = begin->row, rows = end[-1].row + end[-1].count - row;
  float* const* gradients = nullptr;  // The backward pass adds to them.
  long used = 0, per_layer = 0, first_layer = 0;
  Rows turned, v, output, normed_output, scores;
  Rows g_x, g_normed, g_attended, g_q, g_k, g_v, g_gate, g_up, g_scores, turned_values;

  Model(const Pass& pass, long worker, long first, long stop)
      : Pass(pass), begin(sequences + first), end(sequences + stop) {
    auto own = [&](long count, long columns) {
      return take(workers * count, columns).from(worker * count);
    };
    long longest = inner > query_width ? inner : query_width;
    turned = own(width, whole_vectors(longest > vocabulary ? longest : vocabulary));
    scores = own(QUERIES_PER_BLOCK, capacity);
    v = per_token(key_width), output = per_token(width), normed_output = per_token(width);
    if (keeps_layers) {
      g_x = per_token(width), g_normed = per_token(width);
      g_attended = per_token(query_width), g_q = per_token(query_width);
      g_k = per_token(key_width), g_v = per_token(key_width);
      g_gate = per_token(inner), g_up = per_token(inner);
      g_scores = own(QUERIES_PER_BLOCK, capacity), turned_values = own(head_size, capacity);
    }
    first_layer = used;
    layer(0);
    per_layer = keeps_layers ? used - first_layer : 0;
    layer(layers - 1);  // So `used` is now all that the pass needs.
  }

  // Memory.

  Rows take(long count, long columns) {
    Rows taken{{}, columns};
    for (float*& start : taken.part) start = memory + used, used += count * columns;
    return taken;
  }
  Rows per_token(long columns) { return take(tokens, columns).from(row); }
  Layer layer(long number) {
    used = first_layer + number * per_layer;
    auto next = [&](long columns) { return per_token(columns); };
    return {next(width), next(width), next(query_width), next(key_width), next(query_width),
            next(width), next(width), next(inner),       next(inner),     next(inner)};
  }
  static Rows listed(float* const* list, long index, long stride) {
    Rows found{{}, stride};
    for (int p = 0; p < N; p++) found.part[p] = list[index * N + p];
    return found;
  }
  // Keys are [key width, capacity], and values [capacity, key width].
  Rows cached(long number, const Sequence& of, bool values) const {
    Rows found{{}, values ? key_width : capacity};
    for (int p = 0; p < N; p++) {
      long place = ((p * slots + of.slot) * layers + number) * 2 + values;
      found.part[p] = cache + place * key_width * capacity;
    }
    return found;
  }

  // The forward pass.

  Number<N> inverse_rms(Rows x, long i) const {
    Number<N> squares;
    for (long j = 0; j < width; j += LANES) squares = squares + x.load(i, j) * x.load(i, j);
    return (squares.sum() * (1.f / width) + float(epsilon)).inverse_root();
  }

  void norm(Rows y, Rows x, long index) const {
    Rows w = listed(weights, index, 0);
    for (long i = 0; i < rows; i++) {
      Number<N> r = inverse_rms(x, i);
      for (long j = 0; j < width; j += LANES) y.store(i, j, x.load(i, j) * r * w.load(0, j));
    }
  }

  Rows transposed(long index, long inputs, long outputs) const {
    Rows w = turned;
    w.stride = whole_vectors(outputs);
    if (w.stride != outputs) w.clear(inputs);
    transpose(w, listed(weights, index, inputs), outputs, inputs);
    return w;
  }

  void linear(Mode mode, Rows y, Rows x, long index) const {
    multiply(mode, y, x, transposed(index, x.stride, y.stride), rows, x.stride, y.stride);
  }

  // The rotary embedding, in place, times `factor`. A `sign` of -1 gives its transpose.
  void rotate(Rows x, const Sequence& of, float factor, float sign) const {
    using Eight = Floats<8>::Type;
    for (float* start : x.from(of.row).part)
      for (long i = 0; i < of.count; i++)
        for (long j = 0, half = head_size / 2; j < half; j += 8) {
          long angle = (of.past + i) * head_size + j;
          Eight c = read<Eight>(cos + angle) * factor;
          Eight s = read<Eight>(sin + angle) * (factor * sign);
          for (long column = j; column < x.stride; column += head_size) {
            float* place = start + i * x.stride + column;
            Eight a = read<Eight>(place), b = read<Eight>(place + half);
            write(place, a * c - b * s), write(place + half, b * c + a * s);
          }
        }
  }

  // Fills `scores` with the attention of `count` queries, the first of which has that position.
  void weigh(Rows queries, Rows keys, long count, long position) const {
    long columns = whole_vectors(position + count);
    multiply(SET, scores, queries, keys, count, head_size, columns);
    Integers lanes;
    for (int j = 0; j < LANES; j++) lanes[j] = j;
    auto larger = [](auto a, auto b) { return a > b ? a : b; };
    for (long i = 0; i < count; i++) {
      Vector never = repeated(-__builtin_inff()), top = never;
      for (long j = 0; j < columns; j += LANES) {
        Number<N> s = scores.load(i, j);
        auto seen = lanes <= int32_t(position + i - j);
        s = {seen ? s.value() : never, seen ? s.change() : Vector{}};
        scores.store(i, j, s), top = larger(top, s.value());
      }
      Number<N> shift = fold(top, larger), total;
      for (long j = 0; j < columns; j += LANES) {
        Number<N> e = (scores.load(i, j) - shift).exp();
        scores.store(i, j, e), total = total + e;
      }
      total = total.sum().inverse();
      for (long j = 0; j < columns; j += LANES) scores.store(i, j, scores.load(i, j) * total);
    }
  }

  void attend(long number, const Layer& at, Sequence of) const {
    Rows keys = cached(number, of, false), values = cached(number, of, true);
    of.row -= row;
    rotate(at.q, of, scale, 1), rotate(at.k, of, 1, 1);
    transpose(keys.from(0, of.past), at.k.from(of.row), of.count, key_width);
    copy(values.from(of.past), v.from(of.row), of.count, key_width);
    for (long h = 0; h < heads; h++)
      for (long first = 0; first < of.count; first += QUERIES_PER_BLOCK) {
        long count = least(of.count - first, QUERIES_PER_BLOCK), position = of.past + first;
        long own = h * head_size, shared = h / (heads / key_heads) * head_size;
        weigh(at.q.from(of.row + first, own), keys.from(shared), count, position);
        multiply(SET, at.attended.from(of.row + first, own), scores, values.from(0, shared), count,
                 position + count, head_size);
      }
  }

  void forward(Rows logits) {
    Rows table = listed(weights, 0, width), first = layer(0).input;
    for (long i = 0; i < rows; i++) copy(first.from(i), table.from(ids[row + i]), 1, width);
    for (long number = 0; number < layers; number++) {
      long w = 1 + number * PER_LAYER;
      Layer at = layer(number);
      norm(at.normed, at.input, w + ATTENTION_NORM);
      linear(SET, at.q, at.normed, w + QUERY);
      linear(SET, at.k, at.normed, w + KEY);
      linear(SET, v, at.normed, w + VALUE);
      for (const Sequence* of = begin; of < end; of++) attend(number, at, *of);
      copy(at.middle, at.input, rows, width);
      linear(ADD, at.middle, at.attended, w + OUTPUT);
      norm(at.normed_middle, at.middle, w + MLP_NORM);
      linear(SET, at.gate, at.normed_middle, w + GATE);
      linear(SET, at.up, at.normed_middle, w + UP);
      for (long j = 0; j < rows * inner; j += LANES) {
        Number<N> a = at.gate.load(0, j);
        at.gated.store(0, j, a * a.sigmoid() * at.up.load(0, j));
      }
      Rows next = number + 1 < layers ? layer(number + 1).input : output;
      copy(next, at.middle, rows, width);
      linear(ADD, next, at.gated, w + DOWN);
    }
    norm(normed_output, output, last_norm);
    Rows w = transposed(head, width, vocabulary);
    for (const Sequence* of = begin; of < end; of++)
      multiply(SET, logits.from(of->out), normed_output.from(of->row - row + of->skipped), w,
               of->count - of->skipped, width, w.stride);
  }

  // The backward pass.

  void norm_backward(Rows x, long index) const {  // From g_normed, adding to g_x.
    Rows w = listed(weights, index, 0), g_w = listed(gradients, index, 0);
    for (long i = 0; i < rows; i++) {
      Number<N> r = inverse_rms(x, i), along;
      for (long j = 0; j < width; j += LANES) {
        Number<N> term = g_normed.load(i, j) * x.load(i, j) * r;
        g_w.store(0, j, g_w.load(0, j) + term), along = along + term * w.load(0, j);
      }
      along = along.sum() * r * (1.f / width);
      for (long j = 0; j < width; j += LANES) {
        Number<N> direct = g_normed.load(i, j) * w.load(0, j);
        g_x.store(i, j, g_x.load(i, j) + (direct - x.load(i, j) * along) * r);
      }
    }
  }

  void linear_backward(Mode mode, Rows g_input, Rows g_y, Rows x, long index, long count) const {
    Rows w = listed(weights, index, x.stride), g_w = listed(gradients, index, x.stride);
    multiply(ADD_TRANSPOSED, g_w, g_y, x, g_y.stride, count, x.stride);
    multiply(mode, g_input, g_y, w, count, g_y.stride, x.stride);
  }

  // The attention weights are computed again, since they would outgrow all else that is kept.
  void attend_backward(long number, const Layer& at, Sequence of) const {
    Rows keys = cached(number, of, false), values = cached(number, of, true);
    of.row -= row;
    for (long h = 0; h < heads; h++) {
      long own = h * head_size, shared = h / (heads / key_heads) * head_size;
      turned_values.clear(head_size);
      transpose(turned_values, values.from(0, shared), of.count, head_size);
      for (long first = 0; first < of.count; first += QUERIES_PER_BLOCK) {
        long count = least(of.count - first, QUERIES_PER_BLOCK), seen = first + count;
        long columns = whole_vectors(seen);
        Rows q = at.q.from(of.row + first, own), g_o = g_attended.from(of.row + first, own);
        weigh(q, keys.from(shared), count, first);
        multiply(SET, g_scores, g_o, turned_values, count, head_size, columns);
        for (long i = 0; i < count; i++) {
          Number<N> mean;
          for (long j = 0; j < columns; j += LANES)
            mean = mean + scores.load(i, j) * g_scores.load(i, j);
          mean = mean.sum();
          for (long j = 0; j < columns; j += LANES)
            g_scores.store(i, j, scores.load(i, j) * (g_scores.load(i, j) - mean));
        }
        multiply(SET, g_q.from(of.row + first, own), g_scores, at.k.from(of.row, shared), count,
                 seen, head_size);
        multiply(ADD_TRANSPOSED, g_k.from(of.row, shared), g_scores, q, seen, count, head_size);
        multiply(ADD_TRANSPOSED, g_v.from(of.row, shared), scores, g_o, seen, count, head_size);
      }
    }
    rotate(g_q, of, scale, -1), rotate(g_k, of, 1, -1);
  }

  void backward(Rows g_logits) {
    g_x.clear(rows), g_normed.clear(rows);
    for (const Sequence* of = begin; of < end; of++) {
      long first = of->row - row + of->skipped;
      linear_backward(SET, g_normed.from(first), g_logits.from(of->out),
                      normed_output.from(first), head, of->count - of->skipped);
    }
    norm_backward(output, last_norm);
    for (long number = layers - 1; number >= 0; number--) {
      long w = 1 + number * PER_LAYER;
      Layer at = layer(number);
      linear_backward(SET, g_up, g_x, at.gated, w + DOWN, rows);
      for (long j = 0; j < rows * inner; j += LANES) {
        Number<N> a = at.gate.load(0, j), p = a.sigmoid(), s = a * p, g = g_up.load(0, j);
        g_gate.store(0, j, g * at.up.load(0, j) * (p + s - s * p)), g_up.store(0, j, g * s);
      }
      linear_backward(SET, g_normed, g_gate, at.normed_middle, w + GATE, rows);
      linear_backward(ADD, g_normed, g_up, at.normed_middle, w + UP, rows);
      norm_backward(at.middle, w + MLP_NORM);
      linear_backward(SET, g_attended, g_x, at.attended, w + OUTPUT, rows);
      g_k.clear(rows), g_v.clear(rows);
      for (const Sequence* of = begin; of < end; of++) attend_backward(number, at, *of);
      linear_backward(SET, g_normed, g_q, at.normed, w + QUERY, rows);
      linear_backward(ADD, g_normed, g_k, at.normed, w + KEY, rows);
      linear_backward(ADD, g_normed, g_v, at.normed, w + VALUE, rows);
      norm_backward(at.input, w + ATTENTION_NORM);
    }
    Rows g_table = listed(gradients, 0, width);
    for (long i = 0; i < rows; i++)
      for (long j = 0, id = ids[row + i]; j < width; j += LANES)
        g_table.store(id, j, g_table.load(id, j) + g_x.load(i, j));
  }
};

// `share` holds the worker's number, its first sequence, and the one after its last.
template <class Work> auto with_model(const Pass* pass, const int64_t* share, Work work) {
  if (pass->parts == 1) return work(Model<1>(*pass, share[0], share[1], share[2]));
  return work(Model<2>(*pass, share[0], share[1], share[2]));
}

extern "C" {

int64_t floats_needed(const Pass* pass) {
  const int64_t share[] = {0, 0, 1};
  return with_model(pass, share, [](auto model) { return model.used; });
}

// Each part of `logits` is [rows, the vocabulary rounded up to a multiple of 16].
void forward(const Pass* pass, const int64_t* share, float* const* logits) {
  with_model(pass, share, [&](auto model) {
    model.forward(model.listed(logits, 0, whole_vectors(pass->vocabulary)));
  });
}

// Each part of `g_logits` is [rows, vocabulary].
void backward(const Pass* pass, const int64_t* share, float* const* g_logits,
              float* const* gradients) {
  with_model(pass, share, [&](auto model) {
    model.gradients = gradients;
    model.backward(model.listed(g_logits, 0, pass->vocabulary));
  });
}
}
