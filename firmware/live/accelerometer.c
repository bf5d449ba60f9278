/* Registers and waits follow TDK's driver, InvenSenseInc/public.mcu.iim42652. The range, axis and filters are
 * those of the TAPS wearable, yhsong06/taps_hardware. */
#include "accelerometer.h"

#include "live_board.h"
#include "live_config.h"
#include "stream_config.h"

#define READ 0x80
#define IDENTITY 0x6F
#define RESET_DONE 0x10
#define INVALID_SAMPLE INT16_MIN
#define WAKE_HOPS (STREAM_RATE / 50 / STREAM_HOP + 1) /* The first 20 ms are noise. */

/* A header, three axes with the high byte first, and a temperature. */
#define PACKET_BYTES 8
#define HEADER_KIND 0xF0
#define HEADER_ACCELERATION 0x40
#define MOST_PACKETS (STREAM_HOP * STREAM_SENSOR_RATE / STREAM_RATE * 9 / 8 + 2)

/* clang-format off */
enum {
    DEVICE_CONFIG = 0x11, INT_CONFIG = 0x14, FIFO_CONFIG = 0x16, INT_STATUS = 0x2D, FIFO_COUNTH = 0x2E,
    FIFO_DATA = 0x30, SIGNAL_PATH_RESET = 0x4B, INTF_CONFIG0 = 0x4C, PWR_MGMT0 = 0x4E, ACCEL_CONFIG0 = 0x50,
    GYRO_ACCEL_CONFIG0 = 0x52, FIFO_CONFIG1 = 0x5F, WHO_AM_I = 0x75, REG_BANK_SEL = 0x76,
    ACCEL_CONFIG_STATIC2 = 0x03, ACCEL_CONFIG_STATIC3 = 0x04, ACCEL_CONFIG_STATIC4 = 0x05, /* in bank 2 */
};
/* clang-format on */

#define RANGE_CODE (4 - __builtin_ctz(LIVE_SENSOR_RANGE_G))

static const uint8_t settings[][2] = {
    {INT_CONFIG, 0x03},                      /* INT1 driven, or a reset may enter a test mode */
    {INTF_CONFIG0, 0x73},                    /* the FIFO counts packets; high bytes first; no I2C */
    {ACCEL_CONFIG0, RANGE_CODE << 5 | 0x03}, /* 8 kHz */
    {GYRO_ACCEL_CONFIG0, 0x01},              /* a bandwidth of half that */
    {REG_BANK_SEL, 2},
    {ACCEL_CONFIG_STATIC2, 0x7E}, /* the anti-alias filter at its widest */
    {ACCEL_CONFIG_STATIC3, 0x80},
    {ACCEL_CONFIG_STATIC4, 0x3F},
    {REG_BANK_SEL, 0},
    {FIFO_CONFIG1, 0x05}, /* acceleration and temperature */
    {FIFO_CONFIG, 0x40},  /* stream mode */
    {PWR_MGMT0, 0x03},    /* low-noise mode. Last, as nothing may be written for 200 us after it */
};

/* A step takes one hop, which outlasts the 1 ms of a reset. */
enum { SEEKING, RESETTING, WAKING, AWAKE = WAKING + WAKE_HOPS - 1, READING };

static unsigned step, packets;
static uint8_t received[1 + MOST_PACKETS * PACKET_BYTES] BOARD_DMA_BUFFER;

static void write_register(uint8_t address, uint8_t value) {
    board_spi_exchange((uint8_t[]){address, value}, 2);
}

static unsigned read_registers(uint8_t address, unsigned count) {
    uint8_t bytes[3] = {READ | address};
    board_spi_exchange(bytes, 1 + count);
    return count == 1 ? bytes[1] : (unsigned)bytes[1] << 8 | bytes[2];
}

void accelerometer_restart(void) { step = SEEKING; }

/* Gives whether the step worked. */
static bool set_up(void) {
    if (step == SEEKING) {
        write_register(REG_BANK_SEL, 0);
        if (read_registers(WHO_AM_I, 1) != IDENTITY) {
            return false;
        }
        write_register(DEVICE_CONFIG, 0x01);
    } else if (step == RESETTING) {
        if (!(read_registers(INT_STATUS, 1) & RESET_DONE)) {
            return false;
        }
        for (unsigned index = 0; index < sizeof settings / sizeof *settings; index++) {
            write_register(settings[index][0], settings[index][1]);
        }
    } else if (step == AWAKE) {
        write_register(SIGNAL_PATH_RESET, 0x02); /* empties the FIFO */
    }
    return true;
}

bool accelerometer_begin_read(void) {
    if (step != READING) {
        step = set_up() ? step + 1 : SEEKING;
        return false;
    }
    /* A sensor that lost its power counts nothing, and an open wire reads as all ones. */
    packets = read_registers(FIFO_COUNTH, 2);
    if (packets == 0 || packets > MOST_PACKETS) {
        step = SEEKING;
        return false;
    }
    board_spi_read(READ | FIFO_DATA, received, 1 + packets * PACKET_BYTES);
    return true;
}

unsigned accelerometer_end_read(const int16_t **samples) {
    static int16_t values[MOST_PACKETS + 1]; /* after the last of the previous read */
    *samples = values + 1;
    for (unsigned index = 0; index < packets; index++) {
        const uint8_t *const packet = received + 1 + index * PACKET_BYTES;
        const uint8_t *const axis = packet + 1 + 2 * LIVE_SENSOR_AXIS;
        /* A wire that opened during this read may have damaged a packet whose header is good. */
        if ((packet[0] & HEADER_KIND) != HEADER_ACCELERATION) {
            step = SEEKING;
            return 0;
        }
        const int16_t value = (int16_t)(axis[0] << 8 | axis[1]);
        values[index + 1] = value == INVALID_SAMPLE ? values[index] : value;
    }
    values[0] = values[packets];
    return packets;
}
