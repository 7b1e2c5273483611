// libva itself, over a display whose driver is two functions of this program.
#include <assert.h>
#include <va/va.h>
#include <va/va_backend.h>

static VAStatus create_buffer(VADriverContextP driver, VAContextID context, VABufferType type,
                              unsigned size, unsigned count, void *data, VABufferID *id) {
    (void)driver, (void)type, (void)data;
    *id = context + size * count;
    return VA_STATUS_SUCCESS;
}

static VAStatus put_image(VADriverContextP driver, VASurfaceID surface, VAImageID image, int x, int y,
                          unsigned width, unsigned height, int to_x, int to_y, unsigned to_width,
                          unsigned to_height) {
    assert(driver && surface == 1 && image == 2 && x == -3 && y == 4 && width == 5 && height == 6);
    assert(to_x == 7 && to_y == 8 && to_width == 9 && to_height == 10);
    return VA_STATUS_ERROR_SURFACE_BUSY;
}

int main(void) {
    struct VADriverVTable table = {.vaCreateBuffer = create_buffer, .vaPutImage = put_image};
    struct VADriverContext driver = {.vtable = &table};
    struct VADisplayContext display = {.vadpy_magic = 0x56414430, .pDriverContext = &driver};
    VABufferID id;
    assert(vaCreateBuffer(NULL, 0, 0, 0, 0, NULL, &id) == VA_STATUS_ERROR_INVALID_DISPLAY);
    assert(!vaCreateBuffer(&display, 7, VASliceDataBufferType, 100, 3, NULL, &id) && id == 307);
    assert(vaPutImage(&display, 1, 2, -3, 4, 5, 6, 7, 8, 9, 10) == VA_STATUS_ERROR_SURFACE_BUSY);
}
