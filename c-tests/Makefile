# Builds the tests against an installed library, through pkg-config, in the current folder:
#   make -f c-tests/Makefile [LINK=static] [CC=... CXX=...] [PROGRAM...]
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH = $(HERE) $(HERE)examples
COMMON = -O1 -g -Wall -Wextra -pedantic -Werror $(shell pkg-config --cflags perfcore)
ifeq ($(LINK),static)
COMMON += -DSTATIC
LIBS = -static $(shell pkg-config --static --libs perfcore)
else
LIBS = $(shell pkg-config --libs perfcore) -Wl,-rpath,$(shell pkg-config --variable=libdir perfcore)
endif

all: portable budget stack live counters report count_region self_profile signal_sampler plugins

portable budget stack: workload.o

%.o: %.c
	$(CC) -std=c99 $(COMMON) $(CFLAGS) -c -o $@ $<

%: %.c
	$(CC) -std=c99 $(COMMON) $(CFLAGS) -pthread -o $@ $^ $(LIBS)

%: %.cpp
	$(CXX) -std=c++11 $(COMMON) $(CFLAGS) $(CXXFLAGS) -o $@ $^ $(LIBS)

# LIBUNWIND=yes also compares each stack with libunwind's.
local-test: $(wildcard $(HERE)local/[!p]*.c)
	$(CC) -std=c99 $(COMMON) -O2 -fomit-frame-pointer $(CFLAGS) -pthread -o $@ $^ $(LIBS) \
		$(if $(LIBUNWIND),-DWITH_LIBUNWIND -lunwind)

plugins: $(patsubst %,plugin-%.so,200 400 600 800)

plugin-%.so: $(HERE)local/plugin.c
	$(CC) -std=c99 $(COMMON) -O2 -fomit-frame-pointer -fPIC -shared -DFRAME_SIZE=$* -o $@ $< \
		-Wl,--build-id=$(if $(filter 200 400,$*),sha1,none)
