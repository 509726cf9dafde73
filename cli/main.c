/* The xjit command. */
#include <stdio.h>
#include <xjit.h>

int main(void) { return printf("xjit %d\n", xj_version()) < 0; }
