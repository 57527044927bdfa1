// Owners of libperfcore's handles, for C++11. SPDX-License-Identifier: MIT OR Apache-2.0
//
// They need no exceptions and no C++ library. Each converts to its C handle, so every function of
// perfcore.h takes one. A lambda returns true to go on; if it throws, the program ends.

#ifndef PERFCORE_HPP
#define PERFCORE_HPP

#include <perfcore.h>

namespace perfcore {

// A struct that starts with `size`, with its defaults.
template <class Options> Options options() noexcept {
    Options defaults = Options();
    defaults.size = sizeof defaults;
    return defaults;
}

// Frees its handle. It can be moved, but not copied.
template <class T, void (*Free)(T *)> class Handle {
public:
    Handle() noexcept {}
    Handle(Handle &&other) noexcept : handle_(other.release()) {}
    Handle &operator=(Handle &&other) noexcept {
        reset(other.release());
        return *this;
    }
    ~Handle() { Free(handle_); }

    operator T *() const noexcept { return handle_; }

    T *release() noexcept {
        T *handle = handle_;
        handle_ = nullptr;
        return handle;
    }

    void reset(T *handle = nullptr) noexcept {
        Free(handle_);
        handle_ = handle;
    }

protected:
    T **emptied() noexcept {
        reset();
        return &handle_;
    }

private:
    T *handle_ = nullptr;
};

class Context : public Handle<perfcore_context, perfcore_context_free> {
public:
    perfcore_status open(const perfcore_context_options *options = nullptr) noexcept {
        return perfcore_context_new(options, emptied());
    }

    const char *message() const noexcept { return perfcore_context_message(*this); }

    size_t used() const noexcept {
        size_t now = 0, most = 0;
        perfcore_context_memory(*this, &now, &most);
        return now;
    }

    size_t peak() const noexcept {
        size_t now = 0, most = 0;
        perfcore_context_memory(*this, &now, &most);
        return most;
    }
};

class Session : public Handle<perfcore_session, perfcore_session_free> {
public:
    perfcore_status open(perfcore_context *context,
                         const perfcore_session_options *options = nullptr) noexcept {
        return perfcore_session_new(context, options, emptied());
    }

    perfcore_status symbolize(const perfcore_frame *frames, size_t count, uint32_t details,
                              const perfcore_symbol **symbols) noexcept {
        return perfcore_session_symbolize(*this, frames, count, details, symbols);
    }

    // `visit` is like bool(const perfcore_sample &).
    template <class Visit> perfcore_status walk(Visit visit) noexcept {
        return perfcore_session_walk(*this, [](void *user, const perfcore_sample *sample) noexcept {
            return (*static_cast<Visit *>(user))(*sample) ? 0 : 1;
        }, &visit);
    }

    // `put` is like bool(const void *bytes, size_t size).
    template <class Put>
    perfcore_status write(uint32_t format, size_t event, uint32_t details, Put put) noexcept {
        return perfcore_session_write(*this, format, event, details,
                                      [](void *user, const void *bytes, size_t size) noexcept {
            return (*static_cast<Put *>(user))(bytes, size) ? 0 : 1;
        }, &put);
    }
};

class Binary : public Handle<perfcore_binary, perfcore_binary_free> {
public:
    perfcore_status open(perfcore_context *context, const perfcore_binary_options *options) noexcept {
        return perfcore_binary_new(context, options, emptied());
    }
};

// Linux only.
class Local : public Handle<perfcore_local, perfcore_local_free> {
public:
    perfcore_status open(perfcore_context *context, const perfcore_local_options *options = nullptr) noexcept {
        return perfcore_local_new(context, options, emptied());
    }
};

// Linux only.
class Counters : public Handle<perfcore_counters, perfcore_counters_free> {
public:
    perfcore_status open(perfcore_context *context, const perfcore_counters_options *options) noexcept {
        return perfcore_counters_open(context, options, emptied());
    }

    perfcore_status start() noexcept { return perfcore_counters_start(*this); }
    perfcore_status stop() noexcept { return perfcore_counters_stop(*this); }

    perfcore_status read(size_t index, perfcore_count *count, const char **name = nullptr) const noexcept {
        return perfcore_counters_read(*this, index, count, name);
    }
};

// Linux only.
class Sampler : public Handle<perfcore_sampler, perfcore_sampler_free> {
public:
    perfcore_status open(perfcore_session *session,
                         const perfcore_sampler_options *options = nullptr) noexcept {
        return perfcore_sampler_open(session, options, emptied());
    }

    // -1 if it is not open.
    int descriptor() const noexcept {
        int found = -1;
        perfcore_sampler_descriptor(*this, &found);
        return found;
    }

    perfcore_status drain() noexcept { return perfcore_sampler_drain(*this); }
    perfcore_status stop() noexcept { return perfcore_sampler_stop(*this); }
};

}  // namespace perfcore

#endif  // PERFCORE_HPP
