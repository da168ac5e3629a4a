// Prints how likely each 32 ms of a WAV file is to be speech, by Silero VAD: vad silero_vad.jit voice.wav
//
//   cc vad.c -o vad $(pkg-config --cflags --libs unjit)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unjit.h>

enum { RATE = 16000, CHUNK = 512 };

static void fail(const char *message) {
  fprintf(stderr, "vad: %s\n", message);
  exit(1);
}

static void check(unjit_status status) {
  if (status != UNJIT_OK) fail(unjit_last_error());
}

// Reads a little-endian number of this many bytes.
static uint32_t read_number(FILE *wav, int bytes) {
  uint32_t number = 0;
  for (int index = 0; index < bytes; index++) number |= (uint32_t)(fgetc(wav) & 0xff) << 8 * index;
  if (feof(wav)) fail("the WAV file ends too soon");
  return number;
}

// Moves to the first sample, and returns how many there are.
static uint32_t skip_header(FILE *wav) {
  char name[12];
  if (fread(name, 12, 1, wav) != 1 || memcmp(name + 8, "WAVE", 4) != 0) fail("this is not a WAV file");
  while (fread(name, 4, 1, wav) == 1) {
    uint32_t length = read_number(wav, 4);
    if (memcmp(name, "data", 4) == 0) return length / 2;
    long next = ftell(wav) + length + length % 2;
    if (memcmp(name, "fmt ", 4) == 0) {
      read_number(wav, 2);
      uint32_t channels = read_number(wav, 2), rate = read_number(wav, 4), bytes_a_second = read_number(wav, 4);
      if (channels != 1 || rate != RATE || bytes_a_second != 2 * RATE) fail("the sound must be 16-bit mono at 16 kHz");
    }
    fseek(wav, next, SEEK_SET);
  }
  return 0;
}

int main(int count, char **words) {
  if (count != 3) fail("give the paths of the model and of a WAV file");
  FILE *wav = fopen(words[2], "rb");
  if (!wav) fail("the WAV file cannot be opened");

  // The instance holds what the detector remembers of the sound so far.
  unjit_model *model;
  unjit_instance *detector;
  check(unjit_model_load(words[1], NULL, &model));
  check(unjit_instance_new(model, &detector));

  // The tensor only points to the array, so it serves for every chunk.
  float samples[CHUNK];
  const int64_t sizes[] = {1, CHUNK};
  unjit_value *chunk, *rate;
  check(unjit_tensor_borrow(samples, UNJIT_DTYPE_FLOAT32, 2, sizes, NULL, &chunk));
  check(unjit_value_new_int(RATE, &rate));
  const unjit_value *arguments[] = {chunk, rate};

  const uint32_t chunks = skip_header(wav) / CHUNK;
  for (uint32_t done = 0; done < chunks; done++) {
    for (int index = 0; index < CHUNK; index++) samples[index] = (int16_t)read_number(wav, 2) / 32768.0f;
    unjit_value *result;
    float speech;
    check(unjit_call(detector, "forward", arguments, 2, &result));
    check(unjit_tensor_read(result, UNJIT_DTYPE_FLOAT32, &speech, 1));
    unjit_free(result);
    printf("%.3f %.5f\n", (double)done * CHUNK / RATE, speech);
  }

  unjit_free(chunk);
  unjit_free(rate);
  unjit_free(detector);
  unjit_free(model);
  fclose(wav);
}
