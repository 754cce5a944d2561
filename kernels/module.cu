// The one translation unit that build.rs compiles and embeds.
#include "adam.cu"
#include "group.cu"
#include "loss.cu"
#include "pool.cu"
#include "propagate.cu"
#include "sample.cu"
#include "select.cu"
#include "top_k.cu"
