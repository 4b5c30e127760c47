/* A ping is a tone in the band that stands over the noise for longer than any click. Echoes and
 * reverberation are told from a new ping in three ways: the gate is deaf until the level has
 * fallen; a ping must be louder than the last one's echoes could still be; and while those last,
 * it must jump out of the level just before it. Lengths are in snapshots, so they follow the band.
 *
 * Nothing but a ping may deafen the gate for longer than it lasts itself. A click leaves no trace,
 * digital silence is not taken for the noise, and a new steady level soon becomes the floor.
 */
#include "pipeline/pings.h"

#include <math.h>

#include "complex_math.h"
#include "mask.h"

#define TRIGGER 5.0f /* times the floor */
#define MIN_RUN 7    /* snapshots over the trigger; a click gives the filter's length at most */
#define GUARD 4      /* the latest snapshots may be a ping's leading edge, so are not yet noise */
#define RECENT 4     /* snapshots, before the guard, that give the present level */
#define FLOOR_MEMORY 1024
#define FLOOR_CAP 3.0f /* the floor takes no snapshot as louder than this many times itself */
#define MAX_SNR 1e10f  /* of a ping out of digital silence */
#define ASTRAY 3.0f    /* times the floor, or under it, from where the level may be a new floor */
#define ASTRAY_RUN 96  /* snapshots after which it is */
#define LEVEL_CAP                                                                                  \
    10.0f             /* the level takes no snapshot as louder than this many times all it knows */
#define CLICK_WIDTH 4 /* snapshots within 20 dB of a click's peak, at the most */
#define CLICK_SPAN 16 /* snapshots within which a click is over */
#define FALL 100.0f   /* below the ping, to re-arm; an echo that cancels it seldom goes so deep */
#define LEVEL_MEMORY 128
#define ECHO_START 0.58f    /* of the ping's power */
#define ECHO_HOLD 256       /* snapshots before that starts to decay */
#define ECHO_DECAY 0.9987f  /* 10 dB in 0.1 s, for a 30 kHz ping in its default band */
#define LOUDER_ECHO 30.0f   /* the most by which an early echo may outdo the first arrival */
#define ONE_CHANNEL 0.9999f /* of the power: the others are then 40 dB down */
#define TONE_SPAN 6
#define MIN_COHERENCE 0.7f
#define SURE_COHERENCE 0.95f  /* which noise does not reach by chance */
#define NOISE_COHERENCE 0.55f /* which noise does not keep up */
#define MIN_WINDOW 3

static float power_of(const doa_gate *gate, const doa_complex *snapshot) {
    float sum = 0.0f;
    for (int c = 0; c < gate->rules.channel_count; c++) {
        if (doa_mask_has(gate->rules.used, c)) {
            sum += c_norm(snapshot[c]);
        }
    }
    return sum;
}

/* The sum over the sensors of snapshot number index times the conjugate of the one lag before. */
static doa_complex lagged(const doa_gate *gate, const doa_complex *buffer, int index, int lag) {
    const doa_complex *a = buffer + index * gate->rules.channel_count,
                      *b = a - lag * gate->rules.channel_count;
    doa_complex sum = {0.0f, 0.0f};
    for (int c = 0; c < gate->rules.channel_count; c++) {
        if (doa_mask_has(gate->rules.used, c)) {
            sum = c_add(sum, c_mul_conj(a[c], b[c]));
        }
    }
    return sum;
}

static float remembered(const doa_gate *gate, int age) {
    return gate->history[(gate->seen - (uint32_t)age) % DOA_GATE_HISTORY];
}

/* Negative indices reach back before the snapshots held. */
static float power_at(const doa_gate *gate, const doa_complex *buffer, int index) {
    return index < 0 ? remembered(gate, -index)
                     : power_of(gate, buffer + index * gate->rules.channel_count);
}

static float present_level(const doa_gate *gate) {
    float sum = 0.0f;
    for (int age = GUARD + 1; age <= GUARD + RECENT; age++) {
        sum += remembered(gate, age);
    }
    return sum / RECENT;
}

static float ringing_limit(const doa_gate *gate) {
    return doa_max(gate->echo, gate->clutter);
}

/* After a change of gain, the floor starts again from the run of snapshots that shows it. */
static void follow_steps(doa_gate *gate, float power) {
    const float level = present_level(gate);
    const int side = level > ASTRAY * gate->floor ? 1 : level < gate->floor / ASTRAY ? -1 : 0;
    if (side * gate->astray <= 0) {
        gate->astray = 0;
        gate->astray_sum = 0.0f;
    }
    gate->astray += side;
    gate->astray_sum += doa_min(power, LEVEL_CAP * level);
    if (side * gate->astray < ASTRAY_RUN) {
        return;
    }
    const float floor = gate->astray_sum / ASTRAY_RUN;
    gate->astray = 0;
    if (ASTRAY * floor < gate->echo_floor) {
        gate->echo *= floor / gate->echo_floor;
        gate->echo_floor = floor;
    }
    /* Near the last ping's power it is still that ping, and under its echoes' it is reverberation.
     */
    if (side < 0 || (floor > gate->echo && (gate->last == 0.0f || ASTRAY * floor < gate->last))) {
        gate->floor = gate->level = floor;
        gate->averaged = ASTRAY_RUN;
        gate->clutter = gate->last = 0.0f;
    }
}

static void learn(doa_gate *gate, float power) {
    if (power == 0.0f && gate->floor > 0.0f) {
        return; /* a dropout */
    }
    follow_steps(gate, power);
    if (power > FLOOR_CAP * gate->floor && power < ringing_limit(gate)) {
        return; /* reverberation */
    }
    if (gate->averaged < FLOOR_MEMORY) {
        gate->averaged++;
    }
    if (gate->averaged > GUARD && gate->floor > 0.0f) {
        power = doa_min(power, FLOOR_CAP * gate->floor);
    }
    gate->floor += (power - gate->floor) / (float)gate->averaged;
}

/* Takes a snapshot that starts no ping. A triggered capture may have only a few before its ping,
 * so the guard opens gradually. */
static void pass(doa_gate *gate, float power) {
    gate->history[gate->seen++ % DOA_GATE_HISTORY] = power;
    if (++gate->unlearnt > (gate->averaged < GUARD ? gate->averaged : GUARD)) {
        learn(gate, remembered(gate, gate->unlearnt--));
    }
    const float known = doa_max(doa_max(gate->level, gate->floor), ringing_limit(gate));
    gate->level += (doa_min(power, LEVEL_CAP * known) - gate->level) / LEVEL_MEMORY;
    gate->clutter *= ECHO_DECAY;
    if (gate->hold > 0) {
        gate->hold--;
    } else {
        gate->echo = gate->echo > gate->floor ? gate->echo * ECHO_DECAY : 0.0f;
    }
    if (gate->last > 0.0f || gate->clutter > 0.0f) {
        const float level = present_level(gate), quiet = 0.5f * TRIGGER * gate->floor;
        gate->last = level < doa_max(gate->last / FALL, quiet) ? 0.0f : gate->last;
        if (gate->clutter > 0.0f && level < quiet) {
            gate->clutter = 0.0f;
            gate->level = doa_min(gate->level, quiet);
        }
    }
}

static void release(doa_gate *gate, const doa_complex *buffer) {
    for (int i = 0; i < gate->held; i++) {
        pass(gate, power_at(gate, buffer, i));
    }
    gate->held = 0;
}

static float trigger_level(const doa_gate *gate) {
    if (gate->averaged == 0 || gate->last > 0.0f) {
        return FLT_MAX;
    }
    /* A floor from few snapshots may be too low. */
    const float floor = gate->floor * (1.0f + 2.0f / (float)gate->averaged);
    const float ringing = ringing_limit(gate) > 0.0f ? present_level(gate) : 0.0f;
    return TRIGGER * doa_max(doa_max(floor, ringing), gate->hold > 0 ? 0.0f : gate->level);
}

/* Where the leading edge levels off. The highest point would not do: an echo may be louder. But
 * what is far below that is noise which tripped the trigger just before the ping. */
static int find_top(const doa_gate *gate, const doa_complex *buffer) {
    const int latest = doa_fewer(DOA_GATE_RISE - 2, gate->held - MIN_WINDOW);
    float loudest = 0.0f;
    for (int i = 0; i <= latest; i++) {
        loudest = doa_max(loudest, power_at(gate, buffer, i));
    }
    for (int top = 0; top < latest; top++) {
        const float power = power_at(gate, buffer, top);
        const float next = (power_at(gate, buffer, top + 1) + power_at(gate, buffer, top + 2)) / 2;
        if (power * LOUDER_ECHO >= loudest && next <= 1.15f * power) {
            return top;
        }
    }
    return latest;
}

/* When the leading edge passed a share of the ping's amplitude. */
static float crossing(const doa_gate *gate, const doa_complex *buffer, int top, float amplitude) {
    float above = sqrtf(power_at(gate, buffer, top));
    for (int i = top - 1; i >= -DOA_GATE_HISTORY; i--) {
        const float below = sqrtf(power_at(gate, buffer, i));
        if (below < amplitude) {
            return (float)i + (above > amplitude ? (amplitude - below) / (above - below) : 1.0f);
        }
        above = below;
    }
    return 0.0f;
}

/* The filter leaves the middle of an edge in place. What the edge has of width beyond the filter's
 * is the transmitter's own rise, which began that much earlier. Noise hides it in a weak ping. */
static float own_rise(const doa_gate *gate, const doa_complex *buffer, int top, float power) {
    const float amplitude = sqrtf(power), filter = gate->rules.filter_rise;
    const float width = 2.5f * (crossing(gate, buffer, top, 0.7f * amplitude) -
                                crossing(gate, buffer, top, 0.3f * amplitude));
    return power > 100 * gate->floor ? sqrtf(doa_max(width * width - filter * filter, 0.0f)) : 0.0f;
}

/* What a run of the snapshots held has of a tone. */
typedef struct {
    float power;     /* the mean */
    float coherence; /* between snapshots two apart, from 0 to 1 */
    float turn;      /* radians a snapshot */
} tonality;

static tonality tonality_of(const doa_gate *gate, const doa_complex *buffer, int first, int end) {
    doa_complex one = {0.0f, 0.0f}, two = {0.0f, 0.0f};
    float most = FLT_MIN;
    for (int i = first + 2; i < end; i++) {
        one = c_add(one, lagged(gate, buffer, i, 1));
        two = c_add(two, lagged(gate, buffer, i, 2));
        most += 0.5f * (power_at(gate, buffer, i) + power_at(gate, buffer, i - 2));
    }
    return (tonality){most / (float)doa_more(end - first - 2, 1), hypotf(two.re, two.im) / most,
                      atan2f(one.im, one.re)};
}

/* Whether the snapshots from top on are a tone. The start of a rise in the noise may look like one
 * by chance, but what follows it is as loud and does not. */
static int is_tone(const doa_gate *gate, const doa_complex *buffer, int top, tonality start) {
    if (start.coherence < MIN_COHERENCE || start.coherence >= SURE_COHERENCE) {
        return start.coherence >= MIN_COHERENCE;
    }
    const tonality rest = tonality_of(gate, buffer, top + TONE_SPAN, gate->held);
    return rest.coherence > NOISE_COHERENCE || 2.0f * rest.power < start.power;
}

/* A wave reaches every sensor, and a fault of one channel does not. */
static int is_one_channels(const doa_gate *gate, const doa_complex *snapshot) {
    float strongest = 0.0f;
    for (int c = 0; c < gate->rules.channel_count; c++) {
        if (doa_mask_has(gate->rules.used, c)) {
            strongest = doa_max(strongest, c_norm(snapshot[c]));
        }
    }
    return strongest > ONE_CHANNEL * power_of(gate, snapshot);
}

/* Whether the snapshots held are the filter's own response to one bad sample, however loud. */
static int is_click(const doa_gate *gate, const doa_complex *buffer) {
    float peak = 0.0f;
    int width = 0;
    for (int i = 0; i < gate->held; i++) {
        peak = doa_max(peak, power_at(gate, buffer, i));
    }
    for (int i = 0; i < gate->held; i++) {
        width += power_at(gate, buffer, i) > peak / FALL;
    }
    return width <= CLICK_WIDTH;
}

/* A lone tone repeats itself two snapshots later, but for a steady turn. The first arrival ends
 * where that fails, whichever way the echo comes from. */
static int arrival_end(const doa_gate *gate, const doa_complex *buffer, int top, float power) {
    const float tolerance = 6.0f * gate->floor + 0.03f * power;
    doa_complex turn = lagged(gate, buffer, top + 2, 2);
    int end = top + MIN_WINDOW;
    for (; end < gate->held; end++) {
        const doa_complex now = lagged(gate, buffer, end, 2);
        const float size = hypotf(turn.re, turn.im);
        const float change = power_at(gate, buffer, end) + power_at(gate, buffer, end - 2) -
                             2.0f * (now.re * (turn.re / size) + now.im * (turn.im / size));
        if (!doa_is_finite(change) || change > tolerance) {
            end--; /* the change began before it showed */
            break;
        }
        turn = c_add(turn, now);
    }
    return doa_more(end, top + MIN_WINDOW);
}

static doa_ping cut_out(const doa_gate *gate, const doa_complex *buffer, int top, float power) {
    const float middle = crossing(gate, buffer, top, 0.5f * sqrtf(power));
    const int first = doa_fewer((int)doa_max(middle + 1.5f, 0.0f), top);
    return (doa_ping){
        .onset = middle - 0.5f * own_rise(gate, buffer, top, power),
        .first = first,
        .count = doa_fewer(arrival_end(gate, buffer, top, power) - first, gate->rules.window),
        .held = gate->held,
        .snr = 10.0f * log10f(doa_max(power / gate->floor - 1.0f, 1.0f))};
}

static int conclude(doa_gate *gate, const doa_complex *buffer, doa_ping *ping) {
    if (is_click(gate, buffer)) {
        release(gate, buffer);
        return 0;
    }
    const int top = find_top(gate, buffer);
    float power = 0.0f;
    for (int i = top; i < top + MIN_WINDOW; i++) {
        power += power_at(gate, buffer, i) / MIN_WINDOW;
    }
    const tonality start = tonality_of(gate, buffer, top, doa_fewer(top + TONE_SPAN, gate->held));
    const int tone = is_tone(gate, buffer, top, start) &&
                     !is_one_channels(gate, buffer + top * gate->rules.channel_count);
    /* A loud neighbour in the filter's skirt is a tone too, but it turns too fast. */
    const int found =
        tone && fabsf(start.turn) <= gate->rules.max_turn && power > ringing_limit(gate);
    if (found) {
        gate->floor = doa_max(gate->floor, power / MAX_SNR);
        *ping = cut_out(gate, buffer, top, power);
        gate->echo = ECHO_START * power;
        gate->echo_floor = gate->floor;
        gate->hold = ECHO_HOLD;
    }
    release(gate, buffer);
    /* A neighbour's burst reverberates too, but must not mask our own pings for long. */
    gate->clutter = found ? 0.0f : doa_max(gate->clutter, power / FALL);
    gate->last = tone ? power : 0.0f;
    return found;
}

void doa_gate_init(doa_gate *gate, const doa_mask *used, int channel_count, int window,
                   const doa_band *band) {
    const doa_gate_rules rules = {.used = used,
                                  .channel_count = channel_count,
                                  .window = window,
                                  .filter_rise = 0.88f * band->rate / band->noise_bandwidth,
                                  .max_turn = 1.1f * DOA_PI * band->bandwidth / band->rate};
    *gate = (doa_gate){.rules = rules, .was_finite = 1};
}

int doa_gate_step(doa_gate *gate, const doa_complex *buffer, doa_ping *ping) {
    const float power = power_at(gate, buffer, gate->held);
    const int was_finite = gate->was_finite;
    gate->was_finite = doa_is_finite(power);
    if (!gate->was_finite) {
        *ping = (doa_ping){(float)gate->held, gate->held, 1, gate->held + 1, doa_nan()};
        release(gate, buffer);
        return was_finite;
    }
    if (gate->held == 0) {
        gate->threshold = trigger_level(gate);
    }
    gate->held++;
    if (power <= gate->threshold &&
        (gate->held <= MIN_RUN || (gate->held <= CLICK_SPAN && is_click(gate, buffer)))) {
        release(gate, buffer);
    }
    return gate->held == gate->rules.window + DOA_GATE_RISE && conclude(gate, buffer, ping);
}

int doa_gate_finish(doa_gate *gate, const doa_complex *buffer, doa_ping *ping) {
    const int found = gate->held >= MIN_RUN && conclude(gate, buffer, ping);
    *gate = (doa_gate){.rules = gate->rules, .was_finite = 1};
    return found;
}
