# Builds the stand-in libcuda.so. CUDA is the toolkit's folder; OUT, KERNELS and SANITIZE are optional.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
OUT ?= target/stand-in/plain
KERNELS ?= kernels
# Conda keeps the headers under targets/.
HEADERS := $(dir $(firstword $(wildcard $(CUDA)/include/cuda.h $(CUDA)/targets/*/include/cuda.h)))
FLAGS := -std=c++17 -fPIC -g1 $(addprefix -isystem ,$(filter-out /usr/include/,$(HEADERS))) -fno-strict-aliasing -Wall -Werror -Wno-unknown-pragmas
# Fibers move the stack behind the sanitizer's back, so it must leave the stack alone.
SANITIZERS := -fsanitize=address,alignment,bounds,shift,integer-divide-by-zero -fno-sanitize-recover=all --param asan-stack=0
CHECKS := $(if $(SANITIZE),$(SANITIZERS) -O1,-O2)
HOST := target/stand-in/host

$(OUT)/libcuda.so: $(OUT)/kernels.o $(HOST)/driver.o $(HOST)/threads.o
	$(CXX) -shared -Wl,-Bsymbolic $(CHECKS) $^ -o $@

$(OUT)/kernels.o: $(wildcard $(KERNELS)/*) $(HERE)device.h $(HERE)threads.h $(HERE)Makefile
	mkdir -p $(@D)
	$(CXX) $(FLAGS) $(CHECKS) -include $(HERE)device.h -x c++ -c $(KERNELS)/module.cu -o $@

$(HOST)/%.o: $(HERE)%.cpp $(HERE)threads.h $(HERE)Makefile
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -O2 -fcf-protection=none -c $< -o $@
