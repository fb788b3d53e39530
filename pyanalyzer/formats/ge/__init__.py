"""Graphs of Huawei's Graph Engine: text dumps and .air files."""
