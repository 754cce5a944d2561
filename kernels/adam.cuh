// Adam's update, which adam.cu and the last backward product share.
#pragma once
#include "common.cuh"

constexpr double BETA1 = 0.9, BETA2 = 0.999;

struct Parameter {
    float *values, *mean, *square;
};

// Updates one slice of a row, and returns its new values.
DEVICE Wide adam_update(const Parameter& parameter, const Clock* clock, u32 row, u32 stride, u32 slice, const Wide& gradient) {
    Wide values = load<false, 4>(parameter.values, row, stride, slice);
    Wide mean = load<false, 4>(parameter.mean, row, stride, slice);
    Wide square = load<false, 4>(parameter.square, row, stride, slice);
    const float rate = clock->rate * clock->corrections[0], unbias = clock->corrections[1], epsilon = clock->epsilon;
#pragma unroll
    for (u32 n = 0; n < 8; ++n) {
        mean.v[n] = fmaf(mean.v[n], float(BETA1), gradient.v[n] * float(1 - BETA1));
        square.v[n] = fmaf(square.v[n], float(BETA2), gradient.v[n] * gradient.v[n] * float(1 - BETA2));
        values.v[n] = fmaf(mean.v[n] / fmaf(sqrtf(square.v[n]), unbias, epsilon), -rate, values.v[n]);
    }
    store<false>(parameter.values, row, stride, slice, values);
    store<false>(parameter.mean, row, stride, slice, mean);
    store<false>(parameter.square, row, stride, slice, square);
    return values;
}
